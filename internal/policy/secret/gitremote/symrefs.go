package gitremote

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy/secret"
)

// symrefs maps a server's symbolic refs, HEAD among them, to their targets.
type symrefs map[string]string

// askSymrefs asks the server, since what the repository records of it can be
// written inside. A server of protocol version 0 tells only of HEAD.
func (f *filter) askSymrefs(r *http.Request, p *push) (symrefs, error) {
	reply, err := f.ask(r, http.MethodGet, infoRefs, "service=git-upload-pack", "")
	if err != nil {
		return nil, err
	}
	// A long list is cut short, and only its first line matters then.
	lines, _ := readList(reply)
	if len(lines) == 1 && strings.HasPrefix(lines[0], "# service=") {
		lines, _ = readList(reply)
	}
	targets := symrefs{}
	if len(lines) > 0 && lines[0] == "version 2" {
		if targets, err = f.listSymrefs(r, p, lines); err != nil {
			return nil, err
		}
	} else if len(lines) > 0 {
		_, capabilities, _ := strings.Cut(lines[0], "\x00")
		for capability := range strings.FieldsSeq(capabilities) {
			if link, ok := strings.CutPrefix(capability, "symref="); ok {
				name, target, _ := strings.Cut(link, ":")
				targets[name] = target
			}
		}
	}
	if targets["HEAD"] == "" {
		return nil, errors.New("the server names none")
	}
	return targets, nil
}

// listSymrefs uses the command ls-refs of gitprotocol-v2(5).
func (f *filter) listSymrefs(r *http.Request, p *push, capabilities []string) (symrefs, error) {
	command, arguments := packet("command=ls-refs\n"), []string{packet("symrefs\n"), packet("ref-prefix HEAD\n")}
	for _, capability := range capabilities {
		switch name, value, _ := strings.Cut(capability, "="); {
		case name == "object-format":
			command += packet(capability + "\n")
		case name == "ls-refs" && slices.Contains(strings.Fields(value), "unborn"):
			arguments = append(arguments, packet("unborn\n"))
		}
	}
	for _, u := range p.updates {
		arguments = append(arguments, packet("ref-prefix "+u.ref+"\n"))
	}
	reply, err := f.ask(r, http.MethodPost, uploadPack, "", command+delimPacket+strings.Join(arguments, "")+flushPacket)
	if err != nil {
		return nil, err
	}
	lines, err := readList(reply)
	if err != nil {
		return nil, fmt.Errorf("the server's list of refs cannot be read: %w", err)
	}
	targets := symrefs{}
	for _, line := range lines {
		fields := strings.Split(line, " ") // ID NAME ATTRIBUTE...
		for _, attribute := range fields[min(2, len(fields)):] {
			if target, ok := strings.CutPrefix(attribute, "symref-target:"); ok {
				targets[fields[1]] = target
			}
		}
	}
	return targets, nil
}

// ask sends a request of usher's own. None of the client's headers steer it.
func (f *filter) ask(r *http.Request, method, endpoint, query, body string) (*bytes.Reader, error) {
	out := f.request(r, method, endpoint, query)
	out.Header = http.Header{"User-Agent": {"git/usher"}, "Git-Protocol": {"version=2"}}
	if method == http.MethodPost {
		out.Header.Set("Content-Type", "application/x-git-upload-pack-request")
		out.Header.Set("Accept", "application/x-git-upload-pack-result")
	}
	var reply secret.Reply
	f.send(&reply, out, strings.NewReader(body))
	if reply.Status != http.StatusOK {
		return nil, fmt.Errorf("asking the server for that gave status %d", reply.Status)
	}
	return bytes.NewReader(reply.Body), nil
}
