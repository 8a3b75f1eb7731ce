package login

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sys/printable"
	"github.com/usher/usher/internal/sys/version"
)

// ErrNoBrowserLogin means that the instance takes only passwords.
var ErrNoBrowserLogin = errors.New("this instance has no browser login")

// WithPassword signs in directly.
func WithPassword(ctx context.Context, c *commonly.Client, credentials commonly.Credentials) (Login, error) {
	session, err := c.Login(ctx, credentials)
	return Login{URL: c.URL(), Token: session.Token, TokenType: "jwt", UserID: session.User.ID, Username: session.User.Username}, err
}

// InBrowser shows the user a page and a code, and waits until they confirm.
func InBrowser(ctx context.Context, c *commonly.Client, show func(page, code string)) (Login, error) {
	hostname, _ := os.Hostname() // only a label
	device, err := c.StartDeviceLogin(ctx, commonly.DeviceRequest{ClientName: "usher", ClientVersion: version.String(), Hostname: hostname})
	if commonly.AsError(err).Status == http.StatusNotFound {
		return Login{}, ErrNoBrowserLogin
	} else if err != nil {
		return Login{}, err
	}
	show(printable.Line(device.VerifyURL), printable.Line(device.UserCode))
	ctx, cancel := context.WithTimeoutCause(ctx, time.Duration(min(max(device.ExpiresIn, 60), 1800))*time.Second,
		errors.New("the code expired; run `usher login` again"))
	defer cancel()
	for interval := time.Duration(min(max(device.Interval, 1), 60)) * time.Second; ; {
		select {
		case <-ctx.Done():
			return Login{}, context.Cause(ctx)
		case <-time.After(interval):
		}
		switch got, err := c.PollDeviceLogin(ctx, device.DeviceCode); {
		case commonly.Temporary(err) || got.Status == "slow_down":
			interval = min(2*interval, time.Minute)
		case err != nil:
			return Login{}, err
		case got.Status == "authorized" && got.Token != "":
			return Login{URL: c.URL(), Token: got.Token, TokenType: "device", UserID: got.UserID, Username: got.Username}, nil
		case got.Status != "authorization_pending":
			return Login{}, fmt.Errorf("the login ended as %q; run `usher login` again", printable.Line(got.Status))
		}
	}
}
