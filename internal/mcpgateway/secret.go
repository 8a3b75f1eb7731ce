package mcpgateway

import (
	"net/url"
	"slices"
	"strings"
	"unicode"

	secrets "github.com/usher/usher/internal/policy/secret"

	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sys/printable"
)

const redacted = "[redacted]"

// secretsOf returns the values in a filled entry that may be secrets. It errs
// toward yes, which costs a server only its view of the agent's files.
func secretsOf(s environment.Server) []string {
	var found []string
	for name, value := range s.Env {
		found = append(found, secretsIn(name, value)...)
		if len(value) >= 16 && !strings.ContainsAny(value[:1], "/~.") && !strings.Contains(value, "://") {
			found = append(found, value) // long, and neither a path nor a URL
		}
	}
	for _, value := range s.Headers {
		found = append(found, value, lastWord(value))
	}
	found = append(found, secretsIn("", s.URL)...)
	flag := ""
	for _, arg := range s.Argv() {
		name, value, paired := strings.Cut(strings.Replace(arg, ": ", "=", 1), "=")
		switch {
		case paired && !strings.Contains(name, "://"): // --token=x, TOKEN=x, "Authorization: x"
			found = append(found, secretsIn(name, value)...)
		case !strings.HasPrefix(arg, "-"):
			found = append(found, secretsIn(flag, arg)...)
		}
		if flag = ""; strings.HasPrefix(arg, "-") && !paired {
			flag = arg
		}
	}
	return slices.DeleteFunc(found, func(secret string) bool { return secret == "" })
}

// secretsIn judges one value by its name and by its looks.
func secretsIn(name, value string) []string {
	if secrets.LooksByName(name) && !namesFile(name, value) {
		return []string{value, lastWord(value)}
	}
	if strings.HasPrefix(value, "/") {
		return nil
	}
	found := slices.DeleteFunc(strings.FieldsFunc(value, notAlphanumeric), func(run string) bool {
		return len(run) < 20 || !strings.ContainsFunc(run, unicode.IsDigit) || !strings.ContainsFunc(run, unicode.IsLetter)
	})
	if u, err := url.Parse(value); err == nil && u.Host != "" {
		password, _ := u.User.Password()
		found = append(found, password, u.User.String())
		for key, values := range u.Query() {
			if secrets.LooksByName(key) {
				found = append(found, values...)
			}
		}
	}
	return found
}

// namesFile reports whether a value says only where a secret is kept.
func namesFile(name, value string) bool {
	isPath := strings.HasPrefix(value, "/") || strings.HasPrefix(value, "~/") || strings.HasPrefix(value, "./")
	return isPath && slices.ContainsFunc([]string{"PATH", "FILE", "DIR"}, func(ending string) bool { return strings.HasSuffix(strings.ToUpper(name), ending) })
}

func notAlphanumeric(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }

func lastWord(s string) string { return s[strings.LastIndexByte(s, ' ')+1:] }

// diagnostic makes text about the server fit for a log or a terminal: without
// its secrets, its URL's query, or control characters.
func (e *entry) diagnostic(text string) string {
	if _, query, _ := strings.Cut(e.URL, "?"); query != "" {
		text = strings.ReplaceAll(text, "?"+query, "?...")
	}
	var pairs []string
	for _, secret := range slices.SortedFunc(slices.Values(e.secrets), func(a, b string) int { return len(b) - len(a) }) {
		if len(secret) >= 4 { // anything shorter would match everywhere
			pairs = append(pairs, secret, redacted, url.QueryEscape(secret), redacted)
		}
	}
	return strings.TrimSpace(printable.Text(strings.NewReplacer(pairs...).Replace(text)))
}
