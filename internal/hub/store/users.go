package store

// A User is a person's account, or the face that an agent shows in chat.
type User struct {
	ID, Name string
	Email    string // in lower case; may be empty
	Password string // a hash; empty if none was set
	Admin    bool
	Bot      bool
}

const selectUser = `SELECT u.id, u.name, u.email, u.password, u.admin, u.bot FROM users u `

func (u *User) fields() []any { return []any{&u.ID, &u.Name, &u.Email, &u.Password, &u.Admin, &u.Bot} }

// PutUser adds a user, or updates the one with that id.
func (tx *Tx) PutUser(u User) {
	tx.exec(`INSERT INTO users VALUES ($1, $2, $3, $4, $5, $6, $7)
		ON CONFLICT (id) DO UPDATE SET name = $2, email = $3, password = $4, admin = $5`,
		u.ID, u.Name, u.Email, u.Password, u.Admin, u.Bot, tx.Now)
}

// User returns the user with that id, or nil.
func (tx *Tx) User(id string) *User { return one(tx, (*User).fields, selectUser+`WHERE id = $1`, id) }

// Person returns the person with that name or email address, in any case, or nil.
func (tx *Tx) Person(login string) *User {
	return one(tx, (*User).fields, selectUser+`WHERE (NOT bot AND lower(name) = lower($1)) OR (email <> '' AND email = lower($1))`, login)
}

// FirstAdmin returns the oldest admin, or nil.
func (tx *Tx) FirstAdmin() *User {
	return one(tx, (*User).fields, selectUser+`WHERE admin ORDER BY created_at, id LIMIT 1`)
}

// A DeviceLogin is a command line's request to be signed in from a browser.
type DeviceLogin struct {
	Hash, Code       string // of the secret that the device holds; what the user types
	Client, Hostname string
	Status, UserID   string
	Expires          Time
}

func (d *DeviceLogin) fields() []any {
	return []any{&d.Hash, &d.Code, &d.Client, &d.Hostname, &d.Status, &d.UserID, &d.Expires}
}

// PutDeviceLogin adds one, or updates its status and user.
func (tx *Tx) PutDeviceLogin(d DeviceLogin) {
	tx.exec(`INSERT INTO device_logins VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (hash) DO UPDATE SET status = $5, user_id = $6`,
		d.Hash, d.Code, d.Client, d.Hostname, d.Status, d.UserID, d.Expires)
}

// DeviceLoginByHash returns one, or nil.
func (tx *Tx) DeviceLoginByHash(hash string) *DeviceLogin {
	return one(tx, (*DeviceLogin).fields, `SELECT * FROM device_logins WHERE hash = $1`, hash)
}

// DeviceLoginByCode returns one, or nil.
func (tx *Tx) DeviceLoginByCode(code string) *DeviceLogin {
	return one(tx, (*DeviceLogin).fields, `SELECT * FROM device_logins WHERE code = $1`, code)
}

// DeleteDeviceLogins removes those that a user has allowed.
func (tx *Tx) DeleteDeviceLogins(userID string) {
	tx.exec(`DELETE FROM device_logins WHERE user_id = $1`, userID)
}

// CountDeviceLogins counts those that have not expired.
func (tx *Tx) CountDeviceLogins() int {
	return value[int](tx, `SELECT count(*) FROM device_logins WHERE expires_at > $1`, tx.Now)
}
