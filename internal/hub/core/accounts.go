package core

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/usher/usher/internal/hub/fair"
	"github.com/usher/usher/internal/hub/store"
)

// A Registration asks for an account. Unless registration is open, it needs
// an invite, or the setup token that makes the first admin.
type Registration struct {
	Username string `json:"username"`
	Email    string `json:"email"`
	Password string `json:"password"`
	Invite   string `json:"inviteToken"`
	Setup    string `json:"setupToken"`
}

func checkUsername(name string) error {
	if len(name) > 40 || !spelled(strings.ToLower(name), "._-") || strings.ContainsFunc(name, func(r rune) bool { return r > 'z' }) {
		return Invalid("username", "must be 1 to 40 letters, digits, dots, hyphens or underscores")
	}
	return nil
}

func checkEmail(email string) error {
	if local, domain, _ := strings.Cut(email, "@"); local == "" || domain == "" || strings.Contains(email, " ") {
		return Invalid("email", "must be an address such as you@example.com")
	}
	return line("email", email, 254)
}

// RegistrationClosed is the refusal for one who has no invite.
func RegistrationClosed() *Refusal {
	return forbidden("registration_closed", "This hub is closed to registration; ask a member for an invite")
}

// Register makes an account. remote is the peer's address.
func (h *Hub) Register(ctx context.Context, remote string, r Registration) (store.User, error) {
	u := store.User{ID: store.NewID(), Name: strings.TrimSpace(r.Username), Email: strings.ToLower(strings.TrimSpace(r.Email)), Admin: r.Setup != ""}
	if r.Invite == "" && r.Setup == "" && !h.config.OpenRegistration {
		return u, RegistrationClosed()
	}
	if err := cmp.Or(checkUsername(u.Name), checkEmail(u.Email), checkPassword(r.Password)); err != nil {
		return u, err
	}
	_, err := h.attempts.take("register "+fair.Peer(remote), attemptsPerAddress)
	if err != nil {
		return u, err
	}
	if u.Password, err = h.hashPassword(ctx, remote, r.Password); err != nil {
		return u, err
	}
	return u, h.store.Write(ctx, store.Directory, func(tx *store.Tx) (err error) {
		var invite *store.Token
		if u.Admin {
			err = checkSetup(tx, r.Setup)
		} else if r.Invite != "" {
			invite, err = findInvite(tx, r.Invite)
		}
		switch {
		case err != nil:
			return err
		case tx.Person(u.Name) != nil:
			return Invalid("username", "is taken").as("taken")
		case tx.AgentByHandle(strings.ToLower(u.Name)) != nil:
			return Invalid("username", "is that of a seat, which a mention would wake; choose another").as("taken")
		case tx.Person(u.Email) != nil:
			return Invalid("email", "has an account already").as("taken")
		}
		tx.PutUser(u)
		if invite != nil {
			tx.UseToken(invite)
			return addPerson(tx, invite.Subject, u.ID)
		}
		return nil
	})
}

// Login checks a password. login is an email address or a username.
func (h *Hub) Login(ctx context.Context, remote, login, password string) (store.User, error) {
	login = strings.ToLower(strings.TrimSpace(login))
	if err := line("email", login, 254); err != nil {
		return store.User{}, err
	}
	refundAddress, err := h.attempts.take("login from "+fair.Peer(remote), attemptsPerAddress)
	if err != nil {
		return store.User{}, err
	}
	refundAccount, err := h.attempts.take("login as "+login, attemptsPerAccount)
	if err != nil {
		return store.User{}, err
	}
	u, err := read(ctx, h, func(tx *store.Tx) (store.User, error) {
		u, _ := found(tx.Person(login))
		return u, nil
	})
	if err != nil {
		return store.User{}, err
	}
	if ok, err := h.passwordMatches(ctx, remote, password, u.Password); !ok {
		return store.User{}, cmp.Or[error](err, invalidCredentials())
	}
	refundAddress()
	refundAccount()
	return u, nil
}

func invalidCredentials() *Refusal { return refuse(http.StatusBadRequest, "", "Invalid credentials") }

// SignIn returns a LoginToken or a SessionToken for a user who has proved who
// they are. With a life of zero, it lasts until it is revoked.
func (h *Hub) SignIn(ctx context.Context, u store.User, kind store.TokenKind, label string, life time.Duration) (string, error) {
	return write(ctx, h, store.Directory, func(tx *store.Tx) (string, error) {
		if now := tx.User(u.ID); now == nil || now.Password != u.Password { // changed or revoked since the proof
			return "", invalidCredentials()
		}
		secret, _ := mint(tx, store.Token{Kind: kind, Subject: u.ID, Label: label}, life)
		return secret, nil
	})
}

// NeedsPassword reports whether the caller must give their password to change
// it. One who came by a link from the hub's own machine may have forgotten it.
func (c Caller) NeedsPassword() bool { return c.User.Password != "" && c.Token.Label != linkLabel }

// A NewPassword replaces a person's password.
type NewPassword struct {
	Current, Password string
	// KeepSeats leaves the person's machines and agents their tokens.
	KeepSeats bool
}

// SetPassword ends the caller's other browsers' sessions. If it replaces a
// password, which someone else may have known, it ends every other login too.
func (h *Hub) SetPassword(ctx context.Context, c Caller, remote string, n NewPassword) error {
	if err := checkPassword(n.Password); err != nil {
		return err
	}
	if c.NeedsPassword() {
		if _, err := h.Login(ctx, remote, c.User.Name, n.Current); err != nil {
			if AsRefusal(err).Status == http.StatusBadRequest {
				return Invalid("current", "password is not right")
			}
			return err
		}
	}
	hash, err := h.hashPassword(ctx, remote, n.Password)
	if err != nil {
		return err
	}
	replaces := c.User.Password != ""
	return h.changeAs(ctx, c, store.Directory, func(tx *store.Tx) error {
		c.User.Password = hash
		tx.PutUser(c.User)
		for _, t := range personTokens(tx, c.User.ID) {
			if t.ID != c.Token.ID && (replaces || t.Kind == store.SessionToken) {
				tx.DeleteToken(t.Subject, t.ID)
			}
		}
		if replaces {
			tx.DeleteDeviceLogins(c.User.ID)
		}
		if replaces && !n.KeepSeats {
			endSeatAccess(tx, c.User.ID)
		}
		return nil
	})
}
