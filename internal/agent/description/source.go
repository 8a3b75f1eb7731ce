package description

import (
	"errors"
	"fmt"
	"strings"
)

// A Pointer names members of a JSON file by a path such as /provider/*/key.
type Pointer []string

// UnmarshalText reads the path.
func (p *Pointer) UnmarshalText(text []byte) error {
	rest, ok := strings.CutPrefix(string(text), "/")
	if !ok || rest == "" {
		return fmt.Errorf("%.80q is not a path to a member, such as /provider/*/apiKey", text)
	}
	*p = strings.Split(rest, "/")
	return nil
}

// A Source is where a value comes from. One of its three forms is set.
type Source struct {
	Variable string // "$NAME"
	File     string // "FILE#/pointer", where FILE is a key of Agent.Copy
	Pointer  Pointer
	URL      string // "https://..."
}

// UnmarshalText reads one of the forms.
func (s *Source) UnmarshalText(text []byte) error {
	if name, ok := strings.CutPrefix(string(text), "$"); ok && isVariable(name) {
		s.Variable = name
		return nil
	}
	if strings.HasPrefix(string(text), "https://") || strings.HasPrefix(string(text), "http://") {
		s.URL = string(text)
		return nil
	}
	file, pointer, ok := strings.Cut(string(text), "#")
	if !ok {
		// The text is not quoted, as it may be a key that was pasted in.
		return errors.New("an entry of secrets is not a source; write $VARIABLE, FILE#/member or a URL")
	}
	s.File = file
	return s.Pointer.UnmarshalText([]byte(pointer))
}

func isVariable(name string) bool {
	return name != "" && !strings.ContainsFunc(name, func(r rune) bool {
		return r != '_' && (r < '0' || r > '9') && (r < 'A' || r > 'Z') && (r < 'a' || r > 'z')
	})
}
