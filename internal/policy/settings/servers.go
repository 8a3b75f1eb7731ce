package settings

import (
	"fmt"
	"path/filepath"

	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/tomlfile"
)

// MCPFile is where a project lists its MCP servers for any agent.
const MCPFile = ".mcp.json"

// PiFile is where it lists them for pi.
const PiFile = ".pi/mcp.json"

var serverFiles = []string{MCPFile, CodexFile, PiFile}

// A ServerFile is a project's file that lists MCP servers.
type ServerFile struct {
	Path string
	Raw  []byte // nil if it lists none

	key, digest string // in the record of trust
}

// A Trust says how far the user has accepted a file.
type Trust int

// Inherited trust was given to the same file in the main worktree.
const (
	Untrusted Trust = iota
	Inherited
	Trusted
)

// ProjectServers reads MCPFile, CodexFile or PiFile, and says whether its servers are
// those that the user trusted.
func ProjectServers(d dirs.Dirs, workspace, name string) (ServerFile, Trust, error) {
	file, err := readServers(workspace, name)
	if file.Raw == nil {
		return file, Untrusted, err
	}
	record, err := readTrust(d, workspace)
	switch {
	case err != nil || record.Digests[file.key] != file.digest || record.Workspace != workspace:
		return file, Untrusted, err
	case record.Inherited:
		return file, Inherited, nil
	default:
		return file, Trusted, nil
	}
}

func readServers(workspace, name string) (ServerFile, error) {
	file := ServerFile{Path: filepath.Join(workspace, name), key: name}
	raw, _, err := readIfThere(file.Path)
	if len(raw) == 0 {
		return file, err
	}
	signed := raw
	if name == CodexFile { // its other keys can change freely
		root, err := tomlfile.Parse(file.Path, raw)
		table := root.Get("mcp_servers")
		if err == nil && (table == nil || len(table.Items) == 0) {
			return file, nil
		} else if err == nil { // whoever reads the servers reports the error
			signed = spell(nil, table)
		}
		file.key += "#mcp_servers"
	}
	file.Raw, file.digest = raw, digestOf(signed)
	return file, nil
}

// spell appends a form of n that differs for any two values.
func spell(text []byte, n *node) []byte {
	if n.Key != nil {
		text = fmt.Appendf(text, "%q=", n.Key.Text)
	}
	text = fmt.Appendf(text, "%s %q(", n.Kind, n.Text)
	for _, item := range n.Items {
		text = spell(text, item)
	}
	return append(text, ')')
}
