// Package seats sets up a machine for tests of seats and the daemon: a world,
// an instance, and an agent CLI that does what each message tells it.
package seats

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/tail"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/instance"
)

// obedient speaks Claude Code's output format. It runs what follows "run: " as
// a shell command, which sees $prompt and $args, and answers with its output.
const obedient = `#!/bin/sh
args=$*
[ "$args" = --version ] && { echo 999.0.0; exit; }
prompt=$(cat)
exec 3>&1
reply=$(eval "${prompt##*run: }") || exit 1
text=$(printf '%s\n' "$reply" | sed 's/\\/\\\\/g; s/"/\\"/g; s/$/\\n/' | tr -d '\n')
printf '{"type":"result","result":"%s","session_id":"%s"}\n' "$text" "$(cat /proc/sys/kernel/random/uuid 2>/dev/null || uuidgen | tr A-F a-f)"
`

// A Machine has usher's state in one directory, and claude and codex on its PATH.
type Machine struct {
	*kit.World
	Server *instance.Instance
	Dirs   dirs.Dirs
	Bin    string
	Log    *tail.Buffer
}

// New returns a machine that is logged in and registered.
func New(t testing.TB, user kit.User, era instance.Era) *Machine {
	t.Helper()
	w := kit.NewWorld(t, user)
	state := w.Mkdir(w.Home, "state")
	m := &Machine{World: w, Server: instance.Start(t, era), Dirs: dirs.Dirs{Home: w.Home, Config: state, State: state}, Bin: w.Mkdir(w.Root, "tools", "bin"), Log: &tail.Buffer{Limit: 64 << 20}}
	w.Vars = []string{"USHER_HOME=" + state, "PATH=" + m.Bin + ":/usr/bin:/bin", "ANTHROPIC_API_KEY=made-up-model-key"}
	m.Install("claude", obedient)
	m.Install("codex", obedient)
	m.Save("config.json", fmt.Sprintf(`{"active":"local","instances":{"local":{"url":%q,"token":%q}}}`, m.Server.URL, instance.UserToken))
	m.Save("daemon/machine.json", fmt.Sprintf(`{"machineDbId":%q,"machineName":"machine","instanceUrl":%q,"daemonToken":%q}`,
		instance.MachineID, m.Server.URL, instance.DaemonToken))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("usher's log:\n%s", m.Log)
		}
	})
	return m
}

// Install puts a program on the PATH.
func (m *Machine) Install(name, script string) {
	m.chmod(m.Write(filepath.Join(m.Bin, name), script), 0o755)
}

func (m *Machine) chmod(path string, mode os.FileMode) {
	if err := os.Chmod(path, mode); err != nil {
		m.T.Fatal(err)
	}
}

// Path returns that of a file in the state directory.
func (m *Machine) Path(name string) string { return filepath.Join(m.Dirs.State, name) }

// Save writes a private file in the state directory.
func (m *Machine) Save(name, content string) { m.chmod(m.Write(m.Path(name), content), 0o600) }

// Seat installs an agent in the first pod, and writes its record as an operator
// would. The environment is JSON, or empty for none.
func (m *Machine) Seat(name, adapter, environment string) {
	if environment != "" {
		environment = `, "environment": ` + environment
	}
	m.Save("tokens/"+name+".json", fmt.Sprintf(`{"agentName": %q, "instanceId": "default", "podId": %q, "instanceUrl": %q, "runtimeToken": %q, "adapter": %q%s}`,
		name, m.Server.Pod, m.Server.URL, m.Server.Install(m.Server.Pod, name), adapter, environment))
}

// Record returns the text of a seat's record, or "" if it has none.
func (m *Machine) Record(key string) string { return m.Read(m.Path("tokens/" + key + ".json")) }

// Acked waits until an event is acknowledged, and returns the result.
func (m *Machine) Acked(name, eventID string) commonly.Result {
	m.T.Helper()
	kit.Eventually(m.T, name+" acknowledges an event", func() bool { return len(m.Server.Acks(name, eventID)) > 0 })
	return m.Server.Acks(name, eventID)[0]
}

// Ask mentions a seat in the first pod, and returns what it posts in answer.
func (m *Machine) Ask(name, text string) string {
	m.T.Helper()
	before := len(m.Server.Posts(m.Server.Pod, name))
	m.Acked(name, m.Server.Mention(m.Server.Pod, name, text))
	return strings.Join(m.Server.Posts(m.Server.Pod, name)[before:], "\n")
}

// Reports waits until a heartbeat shows a seat in that phase.
func (m *Machine) Reports(name string, phase commonly.Phase) commonly.SeatState {
	m.T.Helper()
	var state commonly.SeatState
	kit.Eventually(m.T, name+" is reported as "+string(phase), func() bool {
		state = m.Server.State(name)
		return state.Phase == phase
	})
	return state
}

// Logger returns a logger that writes to Log.
func (m *Machine) Logger() *slog.Logger { return slog.New(slog.NewTextHandler(m.Log, nil)) }
