package core

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"strings"
	"time"

	"github.com/usher/usher/internal/hub/fair"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
)

// The states of a device login, in the words of its poll.
const (
	devicePending    = "authorization_pending"
	deviceAuthorized = "authorized"
	deviceDenied     = "denied"
	deviceUsed       = "already_used"
)

// StartDeviceLogin begins a login that a signed-in user must confirm.
func (h *Hub) StartDeviceLogin(ctx context.Context, remote string, r commonly.DeviceRequest) (commonly.DeviceCode, error) {
	const life, maxPending = 10 * time.Minute, 1000
	if err := cmp.Or(line("clientName", r.ClientName, 120), line("hostname", r.Hostname, 255)); err != nil {
		return commonly.DeviceCode{}, err
	}
	if _, err := h.attempts.take("device "+fair.Peer(remote), attemptsPerAddress); err != nil {
		return commonly.DeviceCode{}, err
	}
	typed := rand.Text()[:8]
	code := commonly.DeviceCode{DeviceCode: newSecret(), UserCode: typed[:4] + "-" + typed[4:], ExpiresIn: int(life.Seconds()), Interval: 2}
	return code, h.store.Write(ctx, store.Directory, func(tx *store.Tx) error {
		if tx.CountDeviceLogins() >= maxPending {
			return tooMany(time.Minute)
		}
		tx.PutDeviceLogin(store.DeviceLogin{
			Hash: digest(code.DeviceCode), Code: typed, Client: r.ClientName, Hostname: r.Hostname, Status: devicePending, Expires: tx.Now.Add(life),
		})
		return nil
	})
}

// PollDeviceLogin gives the token once, after the user has confirmed.
func (h *Hub) PollDeviceLogin(ctx context.Context, deviceCode string) (commonly.DeviceStatus, error) {
	return write(ctx, h, store.Directory, func(tx *store.Tx) (commonly.DeviceStatus, error) {
		d := tx.DeviceLoginByHash(digest(deviceCode))
		switch {
		case d == nil:
			return commonly.DeviceStatus{Status: "invalid"}, nil
		case d.Expires <= tx.Now:
			return commonly.DeviceStatus{Status: "expired"}, nil
		case d.Status != deviceAuthorized:
			return commonly.DeviceStatus{Status: d.Status}, nil
		}
		u, _ := found(tx.User(d.UserID))
		secret, _ := mint(tx, store.Token{Kind: store.LoginToken, Subject: u.ID, Label: d.Client + " on " + d.Hostname}, 0)
		d.Status = deviceUsed
		tx.PutDeviceLogin(*d)
		return commonly.DeviceStatus{Status: deviceAuthorized, Token: secret, Username: u.Name, UserID: u.ID}, nil
	})
}

// DecideDeviceLogin applies the decision "authorize" or "deny". With none, it
// only returns the request.
func (h *Hub) DecideDeviceLogin(ctx context.Context, c Caller, userCode, decision string) (store.DeviceLogin, error) {
	if decision != "" && decision != "authorize" && decision != "deny" {
		return store.DeviceLogin{}, Invalid("decision", "must be authorize or deny")
	}
	if _, err := h.attempts.take("code "+c.User.ID, attemptsPerAddress); err != nil {
		return store.DeviceLogin{}, err
	}
	return writeAs(ctx, h, c, store.Directory, func(tx *store.Tx) (store.DeviceLogin, error) {
		d, ok := found(tx.DeviceLoginByCode(strings.ToUpper(strings.NewReplacer("-", "", " ", "").Replace(userCode))))
		switch {
		case !ok:
			return d, refuse(http.StatusNotFound, "", "No login has that code").at("userCode")
		case d.Expires <= tx.Now || d.Status != devicePending:
			return d, refuse(http.StatusGone, "expired", "That code has expired or has been used; run the login again").at("userCode")
		case decision == "":
			d.Status = "pending"
			return d, nil
		case decision == "deny":
			d.Status = deviceDenied
		default:
			d.Status, d.UserID = deviceAuthorized, c.User.ID
		}
		tx.PutDeviceLogin(d)
		return d, nil
	})
}
