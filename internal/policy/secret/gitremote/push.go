package gitremote

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
)

// maxCommands bounds, in bytes, the part of a push that comes before its objects.
const maxCommands = 4 << 20

// A push is the start of a request to receive-pack; see gitprotocol-pack(5).
type push struct {
	updates      []update
	capabilities string
	signed       bool
}

type update struct {
	ref      string
	commit   string // what it is to point to
	deletion bool
	refusal  string // "" if the rule allows it
}

// readPush reads up to the first flush. It accepts only what git itself sends,
// so that no server can find a command in it that was not seen here.
func readPush(r io.Reader) (*push, error) {
	lines, err := readList(io.LimitReader(r, maxCommands))
	if err != nil {
		return nil, fmt.Errorf("its commands are cut short, malformed or past the limit of %d MiB: %w", maxCommands>>20, err)
	}
	for len(lines) > 0 && strings.HasPrefix(lines[0], "shallow ") && isObjectID(lines[0][len("shallow "):]) {
		lines = lines[1:]
	}
	p := new(push)
	if len(lines) == 0 {
		return p, nil
	}
	lines[0], p.capabilities, _ = strings.Cut(lines[0], "\x00")
	p.signed = lines[0] == "push-cert"
	for _, line := range lines {
		u, ok := parseUpdate(line)
		if ok {
			p.updates = append(p.updates, u)
		} else if !p.signed { // a certificate is read only to say which refs are refused
			return nil, errors.New("it has a line that is not a command")
		}
	}
	return p, nil
}

func parseUpdate(line string) (update, bool) {
	fields := strings.Split(line, " ")
	if len(fields) != 3 || !isObjectID(fields[0]) || !isObjectID(fields[1]) || len(fields[0]) != len(fields[1]) {
		return update{}, false
	}
	if len(fields[2]) > maxRefName || strings.ContainsAny(fields[2], "\x00\n") {
		return update{}, false
	}
	return update{ref: fields[2], commit: fields[1], deletion: strings.Trim(fields[1], "0") == ""}, true
}

func (p *push) asksFor(capability string) bool {
	return slices.Contains(strings.Fields(p.capabilities), capability)
}

// reject answers as a server does whose pre-receive hook has declined.
func (p *push) reject(w http.ResponseWriter, first update) {
	if !p.asksFor("report-status") && !p.asksFor("report-status-v2") {
		http.Error(w, "usher: "+first.refusal, http.StatusForbidden)
		return
	}
	lines := []string{packet("unpack ok\n")}
	for _, u := range p.updates {
		lines = append(lines, packet("ng "+u.ref+" usher: "+u.refusal+"\n"))
	}
	lines = append(lines, flushPacket)
	if p.asksFor("side-band-64k") {
		for i, line := range lines {
			lines[i] = packet("\x01" + line)
		}
		lines = append(lines, flushPacket)
	}
	w.Header().Set("Content-Type", "application/x-git-receive-pack-result")
	_, _ = io.WriteString(w, strings.Join(lines, "")) // the client may have left
}
