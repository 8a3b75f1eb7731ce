package agent

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/usher/usher/internal/sys/atomicfile"
	"github.com/usher/usher/internal/sys/jsonfile"
	"github.com/usher/usher/internal/sys/rawjson"
)

// A loginFile says where an agent keeps a login, and in what shape.
type loginFile struct {
	path  string
	lock  string // the directory that the agent makes while it refreshes
	entry string // the member that holds the tokens; "" if the file itself does

	// The names in that entry. expires is in Unix milliseconds; without it, the
	// access token is a JWT that says when it ends. id and scopes are optional.
	access, refresh, expires, id, scopes string
	// refreshedAt optionally names the file's member for the time of a refresh.
	refreshedAt string
}

func (f loginFile) entryOf(file rawjson.Object) rawjson.Object {
	if f.entry == "" {
		return file
	}
	return file.Child(f.entry)
}

func (f loginFile) tokensIn(entry rawjson.Object) tokens {
	t := tokens{
		access: entry.Text(f.access), refresh: entry.Text(f.refresh),
		id: entry.Text(f.id), scopes: rawjson.Get[[]string](entry, f.scopes),
	}
	if ms := rawjson.Get[float64](entry, f.expires); ms > 0 {
		t.expires = time.UnixMilli(int64(ms))
	} else if seconds := rawjson.Get[int64](jwtClaims(t.access), "exp"); seconds > 0 {
		t.expires = time.Unix(seconds, 0)
	}
	return t
}

func (f loginFile) read() (rawjson.Object, tokens, error) {
	var file rawjson.Object
	doc, err := jsonfile.Open(f.path)
	if err == nil {
		err = json.Unmarshal(doc.JSON(), &file)
	}
	t := f.tokensIn(f.entryOf(file))
	if err != nil || t.access == "" {
		// The agent sees this error, and a parser's could quote the file.
		return nil, tokens{}, fmt.Errorf("%s holds no login now", f.path)
	}
	return file, t, nil
}

// store puts a renewal into the file as it is now, unless the user has signed
// in anew meanwhile.
func (f loginFile) store(fresh *renewal) error {
	file, held, err := f.read()
	if err != nil || held.refresh != fresh.spent {
		return err
	}
	entry := f.entryOf(file)
	entry[f.access], entry[f.refresh] = rawjson.Encode(fresh.Access), rawjson.Encode(cmp.Or(fresh.Refresh, fresh.spent))
	if f.expires != "" {
		entry[f.expires] = rawjson.Encode(fresh.at.UnixMilli() + int64(cmp.Or(fresh.ExpiresIn, time.Hour.Seconds())*1000))
	}
	if f.id != "" && fresh.ID != "" {
		entry[f.id] = rawjson.Encode(fresh.ID)
	}
	if f.scopes != "" && fresh.Scope != "" {
		entry[f.scopes] = rawjson.Encode(strings.Fields(fresh.Scope))
	}
	if f.refreshedAt != "" {
		file[f.refreshedAt] = rawjson.Encode(fresh.at.UTC())
	}
	if f.entry != "" {
		file[f.entry] = rawjson.Encode(entry)
	}
	return f.write(file)
}

// write replaces the file in one step. If it is a link, the link stays.
func (f loginFile) write(file rawjson.Object) error {
	path, err := filepath.EvalSymlinks(f.path)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, rawjson.Encode(file), atomicfile.Options{Sync: true})
}

// jwtClaims returns what a JWT says, or nil for another kind of token.
func jwtClaims(token string) rawjson.Object {
	_, rest, _ := strings.Cut(token, ".")
	payload, _, _ := strings.Cut(rest, ".")
	text, err := base64.RawURLEncoding.DecodeString(payload)
	var claims rawjson.Object
	if err != nil || json.Unmarshal(text, &claims) != nil {
		return nil
	}
	return claims
}

// jwtStandIn returns an unsigned JWT, for an agent that reads these claims.
func jwtStandIn(claims rawjson.Object, encoding *base64.Encoding) string {
	return encoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + encoding.EncodeToString(rawjson.Encode(claims)) + "." + newStandIn("")
}
