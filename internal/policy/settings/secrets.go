package settings

import (
	"path"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/secret"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/jsonfile"
)

// maxSecrets bounds the secrets of one file, and the hosts and requests of each.
const maxSecrets = 256

// UserFile returns the path of usher's own settings for the user.
func UserFile(d dirs.Dirs) string { return userFile(d) }

// readSecrets reads an object that declares secrets, or a list that asks for
// some by name. No message repeats a text that may be a value in the wrong place.
func (f *file) readSecrets(n *node) {
	switch {
	case len(n.Items) > maxSecrets:
		f.mistake(n, "sandbox.secrets has more entries than the limit of %d", maxSecrets)
	case n.Kind == jsonfile.Array:
		f.texts(func(name *node) {
			if f.isSecretName(name) {
				f.add(name, policy.Rule{Kind: policy.Secret, Target: name.Text})
			}
		})(n)
	case !f.is(jsonfile.Object, n):
	case f.layer.Origin == policy.Project:
		f.mistake(n.Key, `a project cannot choose where a secret goes; declare it in %s, and ask for it here with "secrets": ["NAME"]`,
			f.dirs.Short(userFile(f.dirs)))
	default:
		for _, value := range n.Items {
			f.declareSecret(value)
		}
	}
}

func (f *file) isSecretName(n *node) bool {
	if !secret.IsName(n.Text) {
		f.mistake(n, "write a variable's name here: letters, digits and _, and never its value")
	}
	return secret.IsName(n.Text)
}

func (f *file) declareSecret(n *node) {
	s := secret.Setting{Name: n.Key.Text, Source: n.Key.Pos.String()}
	switch {
	case !f.isSecretName(n.Key):
		return
	case slices.ContainsFunc(f.secrets, func(old secret.Setting) bool { return old.Name == s.Name }):
		f.mistake(n.Key, "%.80q appears twice; keep one", s.Name)
	case n.Get("hosts") == nil:
		f.mistake(n.Key, `the secret %.80s needs hosts, and its value does not belong here; write {"hosts": ["api.example.com"]}`, s.Name)
		return
	}
	outer, sources := f.key, 0
	for _, value := range n.Items {
		name := value.Key.Text
		f.key = key{path: outer.path + "." + s.Name + "." + name}
		if name == "env" || name == "file" || name == "command" {
			sources++
		}
		if n.Get(name) != value {
			f.mistake(value.Key, "%.80q appears twice; keep one", name)
		}
		f.readSecretKey(&s, value)
	}
	f.key = outer
	if sources > 1 {
		f.mistake(n.Key, "the secret %.80s has several values; keep one of env, file and command", s.Name)
	}
	f.secrets = append(f.secrets, s)
}

func (f *file) readSecretKey(s *secret.Setting, n *node) {
	switch n.Key.Text {
	case "hosts":
		s.Hosts = f.checkedTexts(n, func(host string) error {
			_, err := secret.ParseHost(host)
			return err
		})
	case "requests":
		s.Requests = f.checkedTexts(n, secret.CheckRequest)
	case "command":
		if n.Kind != jsonfile.Array {
			f.mistake(n, `%s must be a list of a program and its arguments, such as ["pass", "show", "token"]`, f.key.path)
			return
		}
		s.Command = f.checkedTexts(n, func(string) error { return nil })
	case "env":
		if f.is(jsonfile.String, n) && f.isSecretName(n) {
			s.Env = n.Text
		}
	case "file":
		if s.File = path.Clean(f.dirs.Expand(n.Text)); n.Kind != jsonfile.String || !path.IsAbs(s.File) {
			f.mistake(n, "%s must be an absolute path, or start with ~/", f.key.path)
			return
		}
		f.add(n, policy.Rule{Kind: policy.Hide, Target: s.File}) // also from a sandbox that does not get the secret
	case "onRequest":
		f.when("true", func(*node) { s.OnRequest = true })(n)
	default:
		f.mistake(n.Key, "unknown key %.80q; the keys of a secret are hosts, requests, env, file, command and onRequest", n.Key.Text)
	}
}

// checkedTexts reads a list of strings that cannot be empty.
func (f *file) checkedTexts(n *node, check func(string) error) (texts []string) {
	if n.Kind == jsonfile.Array && (len(n.Items) == 0 || len(n.Items) > maxSecrets) {
		f.mistake(n, "%s must have from 1 to %d entries", f.key.path, maxSecrets)
	}
	f.texts(func(item *node) {
		if err := check(item.Text); err != nil {
			f.mistake(item, "%.400v", err)
		}
		texts = append(texts, item.Text)
	})(n)
	return texts
}

// addSecrets takes what a file declares and asks for. A seat or a server gets
// none of the user's secrets unless it asks.
func (l *Loaded) addSecrets(req Request, f *file) {
	for _, s := range f.secrets {
		s.OnRequest = s.OnRequest || req.Seat != "" || req.OnlyNamedGrant && !slices.Contains(req.Named, f.path)
		l.Secrets = secret.Merge(l.Secrets, s)
	}
	for _, r := range f.layer.Rules {
		if r.Kind == policy.Secret && r.Active() {
			r.Origin = f.layer.Origin
			l.AskedSecrets = append(l.AskedSecrets, r)
		}
	}
}

// describeSecrets says where each secret that a project asks for would go.
func describeSecrets(req Request, files []*file, grants []policy.Rule) {
	var all Loaded
	for _, f := range files {
		all.addSecrets(req, f)
	}
	for i, r := range grants {
		if r.Kind != policy.Secret {
			continue
		}
		grants[i].Detail = "which you have not declared yet"
		for _, s := range all.Secrets {
			if s.Name == r.Target {
				grants[i].Detail = "usable at " + strings.Join(s.Hosts, ", ")
			}
		}
	}
}
