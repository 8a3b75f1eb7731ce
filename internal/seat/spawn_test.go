package seat

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/instance"
)

// writes is a command that says whether it could write a file.
func writes(path string) string {
	return fmt.Sprintf("run: if touch %s 2>/dev/null; then echo wrote %[1]s; else echo denied %[1]s; fi", path)
}

func (m *machine) wantWrite(path string, allowed bool) {
	m.t.Helper()
	got := m.Ask("alpha", writes(path))
	if !filepath.IsAbs(path) {
		path = m.Path("workspaces/alpha/" + path)
	}
	if strings.HasPrefix(got, "wrote") != allowed || m.Exists(path) != allowed {
		m.t.Errorf("allowed: %v, but the agent says %q and the file exists: %v", allowed, got, m.Exists(path))
	}
}

// derive gives alpha an environment as the daemon would.
func (m *machine) derive(declaration string) {
	m.t.Helper()
	m.Seat("alpha", "claude", "")
	e, err := environment.ParseStored([]byte(declaration))
	must(m.t, err, m.site().Save(m.load("alpha").WithEnvironment(e, true)))
}

func TestEachDeclarationGetsItsJailAndItsTools(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		environment               string
		workspace, outside, floor bool
	}{
		"no environment":        {"", true, false, true},
		"public":                {public, true, false, true},
		"the old word internal": {`{"sandbox":{"trust":"internal"}}`, true, false, true},
		"workspace":             {jailed, true, false, false},
		"read-only":             {`{"sandbox":{"mode":"read-only"}}`, false, false, false},
		"public and read-only":  {`{"sandbox":{"trust":"public","mode":"read-only"}}`, false, false, true},
		"the operator's none":   {unconfined, true, true, false},
	} {
		t.Run(name, func(t *testing.T) {
			m := serving(t, instance.New, "claude", c.environment)
			m.wantWrite("inside", c.workspace)
			m.wantWrite(m.Outside+"/file", c.outside)
			args := m.Ask("alpha", `run: echo "$args" | grep -o -e --restricted -e bypassPermissions`)
			if state := m.reaches(commonly.PhaseIdle); (args == "--restricted") != c.floor || (state.Enforced.Trust == "public") != c.floor || (state.Enforced.Mode == "none") != c.outside {
				t.Errorf("arguments %q, reported %+v", args, state.Enforced)
			}
			if n := strings.Count(m.Log.String(), `is read as`); n != strings.Count(c.environment, "internal") {
				t.Errorf("%d log lines about the trust", n)
			}
		})
	}
}

func TestASeatTakesOnlyDeniesFromTheOperatorsSettings(t *testing.T) {
	m := newMachine(t, instance.New)
	granted := m.Mkdir(m.Root, "granted")
	m.Write(granted+"/secret", "hidden text")
	m.Save("settings.json", fmt.Sprintf(`{"permissions":{"additionalDirectories":[%q]},"sandbox":{"enabled":false,"filesystem":{"denyRead":[%q]}}}`, m.Outside, granted+"/secret"))
	m.Seat("alpha", "claude", fmt.Sprintf(`{"sandbox":{"mode":"workspace","filesystem":{"write-outside":[%q]}}}`, granted))
	m.start("alpha")
	m.wantWrite(granted+"/file", true)
	m.wantWrite(m.Outside+"/file", false)
	if got := m.Ask("alpha", "run: cat "+granted+"/secret; echo end"); got != "end" {
		t.Errorf("read %q", got)
	}
}

func TestADeclarationThatCannotBeEnforcedStartsNothing(t *testing.T) {
	t.Parallel()
	for declaration, fix := range map[string]string{
		`{"sandbox":{"mode":"firejail"}}`:                    "set sandbox.mode",
		`{"sandbox":{"trust":"public","mode":"none"}}`:       "remove the mode",
		`{"sandbox":{"network":{"allow-hosts":["a.test"]}}}`: "only in a jail",
	} {
		t.Run(fix, func(t *testing.T) {
			m := newMachine(t, instance.New)
			m.Seat("alpha", "claude", declaration)
			wantError(t, m.run(t.Context(), m.load("alpha")), fix)
			if m.Server.Requests(http.MethodGet, "/events") > 0 {
				t.Error("the seat took events")
			}
		})
	}
}

func TestAModeWhoseMechanismIsMissingIsRefusedAtAttachAndAtSpawn(t *testing.T) {
	m := newMachine(t, instance.New)
	m.Vars = append(m.Vars, "PATH="+m.Bin)
	const declaration = `{"sandbox":{"trust":"public","mode":"bwrap"}}`
	wantError(t, m.attach("claude", "", declaration), "install bubblewrap")
	m.wantNothingAttached()
	m.Seat("alpha", "claude", declaration)
	wantError(t, m.run(t.Context(), m.load("alpha")), "install bubblewrap")
}

func TestAnExplicitModePicksItsBackend(t *testing.T) {
	if _, err := exec.LookPath("bwrap"); err != nil {
		kit.Unavailable(t, "bubblewrap is not installed")
	}
	m := serving(t, instance.New, "claude", `{"sandbox":{"mode":"bwrap"}}`)
	m.wantWrite("inside", true)
	m.wantWrite(m.Outside+"/file", false)
	if state := m.reaches(commonly.PhaseIdle); state.Backend != "bwrap" || state.Enforced.Mode != "bwrap" {
		t.Errorf("%+v", state)
	}
}

func TestASeatWithAShellHasAProcessLimit(t *testing.T) {
	m := newMachine(t, instance.New)
	if _, err := sandbox.TryLimit(policy.Processes); err != nil {
		kit.Unavailable(t, "this system cannot bound processes: "+err.Error())
	}
	m.Seat("alpha", "claude", jailed)
	_, sb, err := m.site().open(t.Context(), m.load("alpha"), nil)
	must(t, err)
	defer sb.Close()
	if limits := sb.Report().Grants(policy.Limit); len(limits) != 1 || limits[0].Status != policy.Enforced {
		t.Errorf("limits: %+v", limits)
	}
}

func TestEveryAdapterAcceptsWhatTheBaselineYields(t *testing.T) {
	m := newMachine(t, instance.New)
	m.Install("pi", "#!/bin/sh\n")
	for _, adapter := range agent.Names() {
		for _, declaration := range []string{"", `{"effort":"max"}`, `{"sandbox":{"mode":"none"}}`, `{"sandbox":{"trust":"internal"}}`, jailed, `{"sandbox":{"mode":"bwrap"}}`} {
			e, err := environment.ParseStored([]byte(declaration))
			must(t, err)
			s := (&Seat{Key: "alpha", Record: Record{Adapter: adapter}}).WithEnvironment(e, true)
			sp, err := m.site().resolve(s)
			if err != nil || sp.options.Unconfined || checkPod(s, "pod", commonly.Visibility{PublicRead: new(true)}) != nil {
				t.Errorf("%s with %s: %+v, %v", adapter, declaration, sp, err)
			}
		}
	}
}

func TestTheJailAndTheArgumentsComeFromOneReadingOfTheRecord(t *testing.T) {
	m := serving(t, instance.New, "claude", public)
	m.reaches(commonly.PhaseIdle)
	m.Seat("alpha", "claude", unconfined)
	m.wantWrite(m.Outside+"/file", false)
	if got := m.Ask("alpha", `run: echo "$args" | grep -o -e --restricted`); got != "--restricted" {
		t.Errorf("arguments: %q", got)
	}
}

func TestALinkIsJudgedAgainAtEachTurn(t *testing.T) {
	m := newMachine(t, instance.New)
	allowed := m.Mkdir(m.Root, "allowed")
	shared := m.Mkdir(allowed, "shared")
	m.Save("settings.json", fmt.Sprintf(`{"daemon":{"allow":{"directories":[%q]}}}`, allowed))
	m.derive(fmt.Sprintf(`{"sandbox":{"mode":"workspace","filesystem":{"write-outside":[%q]}}}`, shared))
	m.start("alpha")
	m.wantWrite(shared+"/file", true)
	must(t, os.RemoveAll(shared), os.Symlink(m.Outside, shared))
	m.Server.Mention(m.Server.Pod, "alpha", writes(shared+"/file"))
	if state := m.reaches(commonly.PhaseFailed); !strings.Contains(state.LastError, "outside daemon.allow") || state.Enforced != nil || m.Exists(m.Outside, "file") {
		t.Errorf("%+v", state)
	}
}

func TestAnUnconfinedSeatTakesNoTurnOnceAnyOfItsPodsIsPublic(t *testing.T) {
	t.Parallel()
	for _, era := range []instance.Era{instance.Old, instance.New} {
		t.Run(string(era), func(t *testing.T) {
			m := serving(t, era, "claude", unconfined)
			other := m.Server.AddPod("Other", false)
			m.Server.Install(other, "alpha")
			m.wantWrite("before", true)
			m.Server.SetPublic(other, true)
			got := m.Acked("alpha", m.Server.Mention(m.Server.Pod, "alpha", writes("after")))
			if got != noAction("unconfined-pod-not-private") || m.Exists(m.Path("workspaces/alpha/after")) {
				t.Errorf("%+v", got)
			}
		})
	}
}

func TestAnUnconfinedSeatTakesNoTurnWhileItsPodsCannotBeRead(t *testing.T) {
	m := serving(t, instance.Old, "claude", unconfined)
	m.fail(http.MethodGet, "/installations", http.StatusBadGateway)
	down := m.Server.Mention(m.Server.Pod, "alpha", writes("file"))
	m.reaches(commonly.PhaseFailed)
	must(t, os.Remove(m.Path("config.json")))
	m.Server.Intercept(nil)
	got := m.Acked("alpha", m.Server.Mention(m.Server.Pod, "alpha", writes("file")))
	if got != noAction("unconfined-pod-not-private") || len(m.Server.Acks("alpha", down)) > 0 || m.Exists(m.Path("workspaces/alpha/file")) {
		t.Errorf("%+v", got)
	}
}

func TestEvenAnUnconfinedAgentIsNotGivenTheInstancesTokens(t *testing.T) {
	m := newMachine(t, instance.New)
	m.Vars = append(m.Vars, "COMMONLY_TOKEN=a", "COMMONLY_AGENT_TOKEN=b", "COMMONLY_OTHER=c")
	m.Seat("alpha", "claude", unconfined)
	m.start("alpha")
	if got := m.Ask("alpha", "run: env | grep ^COMMONLY"); got != "COMMONLY_OTHER=c" {
		t.Errorf("got %q", got)
	}
}

func TestSkillsCanBeReadAndNotChanged(t *testing.T) {
	m := newMachine(t, instance.New)
	skill := filepath.Dir(m.Write(m.Outside+"/review/SKILL.md", "Review with care."))
	m.Seat("alpha", "claude", fmt.Sprintf(`{"sandbox":{"mode":"workspace"},"skills":{"claude":[%q]}}`, skill))
	m.start("alpha")
	if got := m.Ask("alpha", `run: cat $(echo "$args" | grep -o '/[^ ]*SKILL.md')`); got != "Review with care." {
		t.Errorf("got %q", got)
	}
	m.wantWrite(skill+"/file", false)
}

func TestSeedsAreCopiedOnceWithoutSecretsOrWhatLinksLeadTo(t *testing.T) {
	m := newMachine(t, instance.New)
	m.Write(m.Home+"/project/src/main.c", "code")
	m.Write(m.Home+"/.ssh/id_ed25519", "made-up key")
	m.Symlink(m.Write(m.Outside+"/private", "private"), m.Home+"/link")
	must(t, syscall.Mkfifo(m.Home+"/pipe", 0o600))
	m.Save("settings.json", `{"daemon":{"allow":{"directories":["~"]}}}`)
	m.derive(`{"workspace":{"seed":["~"]}}`)
	_, err := m.site().Sandbox(t.Context(), "alpha")
	must(t, err)
	copied := m.Path("workspaces/alpha/home")
	link, _ := os.Readlink(copied + "/link")
	if m.Read(copied, "project/src/main.c") != "code" || m.Exists(copied, ".ssh") || m.Exists(copied, "state/tokens") || link != m.Outside+"/private" {
		t.Errorf("copied: %s", m.Finish(m.Program("find", copied)).Stdout)
	}
	must(t, os.RemoveAll(copied))
	if _, err := m.site().Sandbox(t.Context(), "alpha"); err != nil || m.Exists(copied) {
		t.Errorf("seeded again: %v", err)
	}
}

func TestAServerCannotSeedFromACredentialStore(t *testing.T) {
	m := newMachine(t, instance.New)
	m.Write(m.Home+"/.ssh/id_ed25519", "made-up key")
	m.Save("settings.json", `{"daemon":{"allow":{"directories":["~"]}}}`)
	m.derive(`{"workspace":{"seed":["~/.ssh"]}}`)
	for range 2 { // the first try leaves an empty workspace
		if _, err := m.site().Sandbox(t.Context(), "alpha"); err == nil || m.Exists(m.Path("workspaces/alpha/.ssh")) {
			t.Errorf("got %v", err)
		}
	}
}

func TestALinkPlantedAfterAPathWasJudgedIsNotFollowed(t *testing.T) {
	m := newMachine(t, instance.New)
	m.Symlink(m.Outside, "away")
	m.Symlink(filepath.Base(m.Mkdir("near")), "beside")
	for _, link := range []string{"away", "beside"} {
		_, err := openDir(filepath.Join(m.Workspace, link, "new"), true)
		wantError(t, err, link+" is a link")
	}
	dir, err := openDir(filepath.Join(m.Workspace, "near", "made", "deep"), true)
	if must(t, err); dir.Close() != nil || m.Exists(m.Outside, "new") || m.Exists("near/new") || !m.Exists("near/made/deep") {
		t.Error("the wrong directories were made")
	}
}

func TestASeatsTurnCanBeUndone(t *testing.T) {
	m := serving(t, instance.New, "claude", jailed)
	m.Ask("alpha", "run: echo first > notes; echo done")
	m.Ask("alpha", "run: rm notes; echo done")
	notes := m.Path("workspaces/alpha/notes")
	if m.Exists(notes) {
		t.Fatal("the second turn did nothing")
	}
	m.Must("undo", "--seat", "alpha", "--yes")
	if got := m.Read(notes); got != "first\n" {
		t.Errorf("notes holds %q", got)
	}
}
