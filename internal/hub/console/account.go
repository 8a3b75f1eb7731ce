package console

import (
	"crypto/rand"
	"net/http"
	"slices"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
)

func loginPage(r *request) (view, error) {
	return view{Template: "login", Title: "Sign in", Bare: true, Data: struct {
		Next string
		Open bool
	}{localPath(r.FormValue("next")), r.hub.OpenRegistration()}}, nil
}

func signIn(r *request) (string, error) {
	u, err := r.hub.Login(r.Context(), r.RemoteAddr, r.field("email"), r.PostFormValue("password"))
	if err != nil {
		return "", err
	}
	return localPath(r.FormValue("next")), r.startSession(u)
}

func (r *request) startSession(u store.User) error {
	secret, err := r.hub.SignIn(r.Context(), u, store.SessionToken, "", core.SessionLife)
	if err == nil {
		http.SetCookie(r.w, r.cookie(secret))
	}
	return err
}

func followLink(r *request) error {
	if r.Method == http.MethodHead { // a preview must not spend it
		return nil
	}
	secret, err := r.hub.FollowLink(r.Context(), r.PathValue("link"))
	if err == nil {
		http.SetCookie(r.w, r.cookie(secret))
	} else if !r.signedIn() {
		return err
	}
	return r.redirect("/")
}

func signOut(r *request) (string, error) {
	http.SetCookie(r.w, r.cookie(""))
	return "/login", r.hub.SignOut(r.Context(), r.caller, r.caller.Token.Login())
}

// registerPage serves the first admin, an invited guest, and anyone if
// registration is open.
func registerPage(r *request) (v view, err error) {
	var data struct {
		Path  string
		Setup bool
		Pod   store.Pod // invited to
	}
	switch setup, invite := r.PathValue("setup"), r.PathValue("invite"); {
	case setup != "":
		data.Setup, err = true, r.hub.CheckSetup(r.Context(), setup)
	case invite != "":
		data.Pod, err = r.hub.InvitedTo(r.Context(), invite)
	case !r.hub.OpenRegistration():
		err = core.RegistrationClosed()
	}
	data.Path = r.URL.Path
	return view{Template: "register", Title: "Make an account", Bare: true, Data: data}, err
}

func register(r *request) (string, error) {
	invite := r.PathValue("invite")
	if invite != "" && r.signedIn() {
		p, _, err := r.hub.Redeem(r.Context(), r.caller, invite)
		if err != nil {
			return "/", err
		}
		return "/pods/" + p.ID, nil
	}
	u, err := r.hub.Register(r.Context(), r.RemoteAddr, core.Registration{
		Username: r.field("username"), Email: r.field("email"), Password: r.PostFormValue("password"), Invite: invite, Setup: r.PathValue("setup"),
	})
	if err != nil && slices.Contains([]string{"taken", "invite_not_found", "link_spent"}, core.AsRefusal(err).Code) {
		// The first click of two has made the account, and the browser awaits only the second.
		if made, wrong := r.hub.Login(r.Context(), r.RemoteAddr, r.field("username"), r.PostFormValue("password")); wrong == nil && made.Email == u.Email {
			u, err = made, nil
		}
	}
	if err != nil {
		return "", err
	}
	return "/", r.startSession(u)
}

func accountPage(r *request) (view, error) {
	logins, err := r.hub.Logins(r.Context(), r.caller)
	return view{Template: "account", Title: "Account", Here: "/account", Data: struct {
		Logins        []core.Login
		NeedsPassword bool
		URL           string
	}{logins, r.caller.NeedsPassword(), r.hub.URL(r.Request)}}, err
}

func setPassword(r *request) (string, error) {
	n := core.NewPassword{Current: r.PostFormValue("current"), Password: r.PostFormValue("password"), KeepSeats: r.field("keepSeats") != ""}
	err := r.hub.SetPassword(r.Context(), r.caller, r.RemoteAddr, n)
	if err != nil && r.unlessRepeated(err) == nil { // unless it was for another password
		if _, wrong := r.hub.Login(r.Context(), r.RemoteAddr, r.caller.User.Name, n.Password); wrong != nil {
			r.caller = r.caller.Once(rand.Text())
			return "", err
		}
		err = nil
	}
	if err == nil {
		r.result = "Your password is set. Only the logins that are listed below still work."
	}
	return "", err
}

func removeLogin(r *request) (string, error) {
	return "/account", r.hub.SignOut(r.Context(), r.caller, r.PathValue("id"))
}

// devicePage asks for a code, then shows who is asking, then the outcome.
func devicePage(r *request) (v view, err error) {
	var asking store.DeviceLogin
	if r.Method == http.MethodPost && r.refusal == nil && r.result == "" {
		asking, err = r.hub.DecideDeviceLogin(r.Context(), r.caller.Once(rand.Text()), r.field("userCode"), "")
	}
	return view{Template: "device", Title: "Sign in a command line", Bare: true, Data: asking}, err
}

func decideDevice(r *request) (string, error) {
	decision := r.field("decision")
	_, err := r.hub.DecideDeviceLogin(r.Context(), r.caller, r.field("userCode"), decision)
	switch err = r.unlessRepeated(err); {
	case err == nil && decision == "authorize":
		r.result = "The command line is signed in. You can close this page."
	case err == nil && decision == "deny":
		r.result = "The login was denied."
	}
	return "", err
}
