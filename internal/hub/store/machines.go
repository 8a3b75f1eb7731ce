package store

import "github.com/usher/usher/internal/protocol/commonly"

// A Machine is a registered daemon.
type Machine struct {
	ID, UUID, Name    string
	OwnerID           string
	LoginID           string // the login with which it was registered
	Host              *commonly.Host
	Inventory         []commonly.Harness
	Created, LastSeen Time
	Gone              bool // its daemon has ended, or lost its connection
	Namesake          bool // its owner has another of the same name
}

// Label returns a name that tells the machine from its owner's others.
func (m Machine) Label() string {
	if m.Namesake {
		return m.Name + " (" + m.UUID[:4] + ")"
	}
	return m.Name
}

const selectMachine = `SELECT id, uuid, name, owner_id, login_id, host, inventory, created_at, last_seen_at, gone,
	EXISTS (SELECT 1 FROM machines o WHERE o.owner_id = m.owner_id AND o.name = m.name AND o.id <> m.id) FROM machines m `

func (m *Machine) fields() []any {
	return []any{&m.ID, &m.UUID, &m.Name, &m.OwnerID, &m.LoginID, asJSON{&m.Host}, asJSON{&m.Inventory}, &m.Created, &m.LastSeen, &m.Gone, &m.Namesake}
}

// AddMachine stores a machine.
func (tx *Tx) AddMachine(m Machine) {
	tx.exec(`INSERT INTO machines (id, uuid, name, owner_id, login_id, host, inventory, created_at, last_seen_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)`,
		m.ID, m.UUID, m.Name, m.OwnerID, m.LoginID, asJSON{m.Host}, asJSON{m.Inventory}, m.Created, m.LastSeen)
	tx.Notify(AnySeat)
}

// UpdateMachine stores what a heartbeat may change.
func (tx *Tx) UpdateMachine(m Machine) {
	tx.exec(`UPDATE machines SET host = $2, inventory = $3, last_seen_at = $4 WHERE id = $1`, m.ID, asJSON{m.Host}, asJSON{m.Inventory}, m.LastSeen)
	tx.Notify(AnySeat)
}

// BeginPoll records that a machine's daemon is there, and asking for its seats.
func (tx *Tx) BeginPoll(machineID, pollID string) {
	tx.exec(`UPDATE machines SET poll_id = $2 WHERE id = $1`, machineID, pollID)
	if tx.exec(`UPDATE machines SET gone = FALSE WHERE id = $1 AND gone`, machineID) > 0 {
		tx.Notify(AnySeat)
	}
}

// MarkGone records that the daemon has left. Given a poll's id, it does so only
// if no other has begun since.
func (tx *Tx) MarkGone(machineID, pollID string) {
	tx.exec(`UPDATE machines SET gone = TRUE WHERE id = $1 AND $2 IN ('', poll_id)`, machineID, pollID)
	tx.Notify(AnySeat)
}

// DeleteMachine removes a machine and its reports.
func (tx *Tx) DeleteMachine(id string) {
	tx.exec(`DELETE FROM machines WHERE id = $1`, id)
	tx.Notify(AnySeat)
}

// Machine returns the machine with that id or UUID, or nil.
func (tx *Tx) Machine(id string) *Machine {
	return one(tx, (*Machine).fields, selectMachine+`WHERE id = $1 OR uuid = $1`, id)
}

// Machines returns those that a person owns, oldest first.
func (tx *Tx) Machines(ownerID string) []Machine {
	return all(tx, (*Machine).fields, selectMachine+`WHERE owner_id = $1 ORDER BY created_at, id`, ownerID)
}

// ClearReports forgets what a machine said of its seats.
func (tx *Tx) ClearReports(machineID string) {
	tx.exec(`DELETE FROM seat_reports WHERE machine_id = $1`, machineID)
}

// PutReport stores what a machine says of one seat.
func (tx *Tx) PutReport(machineID string, s commonly.SeatState) {
	tx.exec(`INSERT INTO seat_reports VALUES ($1, $2, $3, $4) ON CONFLICT (machine_id, name, instance) DO UPDATE SET report = $4`,
		machineID, s.AgentName, s.InstanceID, asJSON{s})
}

// CountReports counts the seats that a machine has reported.
func (tx *Tx) CountReports(machineID string) int {
	return value[int](tx, `SELECT count(*) FROM seat_reports WHERE machine_id = $1`, machineID)
}

func reportFields(s *commonly.SeatState) []any { return []any{asJSON{s}} }

// Reports returns the first of a machine's reports, by name.
func (tx *Tx) Reports(machineID string, limit int) []commonly.SeatState {
	return all(tx, reportFields, `SELECT report FROM seat_reports WHERE machine_id = $1 ORDER BY name, instance LIMIT $2`, machineID, limit)
}

// Report returns what a machine last said of a seat, or nil.
func (tx *Tx) Report(machineID string, id commonly.Identity) *commonly.SeatState {
	return one(tx, reportFields, `SELECT report FROM seat_reports WHERE machine_id = $1 AND name = $2 AND instance = $3`, machineID, id.AgentName, id.InstanceID)
}

// PutOwnReport stores what a seat that no daemon runs says of itself.
func (tx *Tx) PutOwnReport(agentID string, s commonly.SeatState) {
	tx.exec(`INSERT INTO own_reports VALUES ($1, $2, $3) ON CONFLICT (agent_id) DO UPDATE SET report = $2, reported_at = $3`, agentID, asJSON{s}, tx.Now)
	tx.Notify(AnySeat)
}

// OwnReport returns it, or nil, and when it came.
func (tx *Tx) OwnReport(agentID string) (s *commonly.SeatState, at Time) {
	s = one(tx, func(s *commonly.SeatState) []any { return []any{asJSON{s}, &at} }, `SELECT report, reported_at FROM own_reports WHERE agent_id = $1`, agentID)
	return s, at
}
