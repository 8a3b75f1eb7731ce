package seat

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sys/printable"
)

const (
	nameCharacters     = "abcdefghijklmnopqrstuvwxyz0123456789-"
	instanceCharacters = nameCharacters + "._"
)

func madeOf(s, characters string) bool {
	return s != "" && len(s) <= 64 && strings.Trim(s, characters) == ""
}

// Key returns the name of a seat's files. No key can leave its directory or
// pass for a flag, and two identities never share one.
func Key(id commonly.Identity) (string, error) {
	key := id.AgentName
	valid := madeOf(key, nameCharacters) && key[0] != '-'
	if scoped, ok := strings.CutPrefix(key, "@"); ok {
		scope, name, _ := strings.Cut(scoped, "/")
		key, valid = "@"+scope+"+"+name, madeOf(scope, nameCharacters) && madeOf(name, nameCharacters)
	}
	if !valid {
		return "", fmt.Errorf("%q is not an agent's name: use up to 64 lower-case letters, digits and -, not starting with -", printable.Line(id.AgentName))
	}
	switch instance := instanceOf(id); {
	case instance == commonly.DefaultInstance:
		return key, nil
	case !madeOf(instance, instanceCharacters) || strings.HasSuffix(instance, eventsSuffix):
		return "", fmt.Errorf("%q is not an instance id: use up to 64 letters, digits and . _ -, not ending in %s", printable.Line(id.InstanceID), eventsSuffix)
	default:
		return key + "@" + instance, nil
	}
}

// instanceOf folds case as servers do, and as some file systems do.
func instanceOf(id commonly.Identity) string {
	return strings.Map(func(r rune) rune {
		if r >= 'A' && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, cmp.Or(id.InstanceID, commonly.DefaultInstance))
}

func sameIdentity(a, b commonly.Identity) bool {
	return a.AgentName == b.AgentName && instanceOf(a) == instanceOf(b)
}
