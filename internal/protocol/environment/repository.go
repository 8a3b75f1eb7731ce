package environment

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy/secret/gitremote"
)

// A Repository makes a seat's workspace a clone of its own.
type Repository struct {
	Path   string `json:"path"`            // a checkout on the seat's machine
	Branch string `json:"branch,omitzero"` // made for the seat, with the clone
	// Remote is a URL that the seat may fetch from with the operator's login.
	Remote string   `json:"remote,omitzero"`
	Push   []string `json:"push,omitzero"` // patterns of the branches that it may push there
}

// HasRepository reports whether the seat works in a clone.
func (e *Environment) HasRepository() bool { return e != nil && e.Repository != nil }

// remote returns the URL that the seat may reach, as a list of at most one, and its push rules.
func (e *Environment) remote() (address, push []string) {
	if !e.HasRepository() || e.Repository.Remote == "" {
		return nil, nil
	}
	return []string{e.Repository.Remote}, e.Repository.Push
}

func readRepository(f field) *Repository {
	if f.object("path", "branch", "remote", "push") == nil {
		return nil
	}
	if f.value.Get("path") == nil {
		f.get("path").fail("a repository needs this key")
	}
	if f.value.Get("push") != nil && f.value.Get("remote") == nil {
		f.get("remote").fail("push rules need the URL of the remote here")
	}
	return &Repository{
		Path:   f.get("path").word(checkCheckout),
		Branch: f.get("branch").word(checkBranch),
		Remote: f.get("remote").word(checkRemote),
		Push:   f.get("push").words(checkPush),
	}
}

// checkCheckout does not repeat a URL, which may hold a password.
func checkCheckout(s string) error {
	if strings.Contains(s, "://") || strings.HasPrefix(s, "git@") {
		return errors.New("this is a URL; clone it on the seat's machine, and name that directory")
	}
	return checkPath(s)
}

func checkRemote(s string) error {
	if u, err := url.Parse(s); err == nil && u.User != nil && u.User.String() != "git" {
		return errors.New("leave the login out of the URL; the operator's credential helper supplies it")
	}
	_, err := gitremote.ParseAddress(s)
	return err
}

// checkBranch admits a part of what git does, in which no name is a flag or a refspec.
func checkBranch(s string) error {
	badPart := func(part string) bool {
		return !isWord(part, "._-+@") || strings.HasSuffix(part, ".") || strings.HasSuffix(part, ".lock") || strings.Contains(part, "..")
	}
	if len(s) > 200 || s == "HEAD" || slices.ContainsFunc(strings.Split(s, "/"), badPart) {
		return fmt.Errorf("%s is not a branch's name: use letters, digits and . _ - + @, in parts joined by /", quote(s))
	}
	return nil
}

func checkPush(s string) error {
	if checkBranch(strings.ReplaceAll(s, "*", "x")) != nil {
		return fmt.Errorf("%s is neither a branch's name nor a pattern such as agent/*", quote(s))
	}
	return nil
}

// checkSecret does not repeat the text, which may be a value.
func checkSecret(s string) error {
	if len(s) > 128 || !isWord("x"+s, "_") {
		return errors.New("write only a secret's name; its value and hosts belong under sandbox.secrets in the operator's settings")
	}
	return nil
}

// operatorsGrants judges what lends the seat the operator's own access. No
// setting allows these for every seat.
func (a *audit) operatorsGrants(e *Environment) {
	each := func(reason Reason, field string, asked, given []string, effect string) {
		for _, item := range asked {
			if !slices.Contains(given, item) {
				a.refuse(reason, field, "%s %s, which the operator has not allowed", quote(item), effect)
			}
		}
	}
	remote, push := e.remote()
	ownRemote, ownPush := a.Operator.remote()
	if !slices.Equal(remote, ownRemote) { // a rule is given for one remote
		ownPush = nil
	}
	each(OtherRepository, "repository.remote", remote, ownRemote, "would be fetched from with the operator's credentials")
	each(OtherPush, "repository.push", push, ownPush, "would be pushed with the operator's credentials")
	each(OtherSecret, "secrets", e.Secrets, a.Operator.Secrets, "would let the seat use that secret of the operator's")
	each(OtherHost, "sandbox.network.allow-registries", e.Sandbox.Network.AllowRegistries, a.Operator.Sandbox.Network.AllowRegistries,
		"would open that tool's package hosts")
}
