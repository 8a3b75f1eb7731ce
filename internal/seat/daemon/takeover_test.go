package daemon_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/seat"
	"github.com/usher/usher/internal/test/kit/instance"
)

// inherit gives alpha the record that Commonly's daemon would, with these keys.
func (m machine) inherit(adapter, keys string) string {
	m.Seat("alpha", adapter, "")
	record := strings.TrimSuffix(m.Record("alpha"), "}") + `, "machineId": "other", "savedAt": "2026-01-02T03:04:05.678Z", ` + keys + "}"
	m.Save("tokens/alpha.json", record)
	return record
}

func (m machine) launchError() string {
	_, err := m.site().Sandbox(m.t.Context(), "alpha")
	return fmt.Sprint(err)
}

func TestAnotherDaemonsRecordGetsNothingUnaskedAndStaysAsItIs(t *testing.T) {
	t.Parallel()
	for refused, keys := range map[string]string{
		"unconfined":     `"environment": {` + tools + `}`,
		"write-outside":  `"environment": {"sandbox":{"mode":"workspace","filesystem":{"write-outside":["OUTSIDE"]}}}`,
		"node server.js": `"environment": {` + public + `,"mcp":[` + foreign + `]}`,
		"workspace.path": `"workspacePath": "OUTSIDE", "environment": {` + public + `}`,
	} {
		t.Run(refused, func(t *testing.T) {
			m := newMachine(t, instance.New)
			record := m.inherit("claude", strings.ReplaceAll(keys, "OUTSIDE", m.Outside))
			status := m.apply(`{}`)
			wantText(t, status.LastError, refused)
			wantText(t, m.launchError(), refused, "usher daemon approve alpha")
			if list, _ := m.site().List(); status.Phase != commonly.PhaseRefused || status.Approve == "" || list[0].Sandbox != "refused" {
				t.Errorf("%+v, listed as %+v", status, list)
			}
			m.approve()
			if status := m.apply(`{}`); status.Troubled() || m.launchError() != "<nil>" || m.Record("alpha") != record {
				t.Errorf("once approved: %+v, %s\n%s", status, m.launchError(), m.Record("alpha"))
			}
			// A rewrite does not make it the operator's, so the next change needs approval again.
			m.apply(`{"runtime":{"model":"m"},"reconnectRequestedAt":"2026-02-02T03:04:05Z"}`)
			if err := os.Remove(m.Path("seats/approvals/alpha.json")); err != nil || m.Record("alpha") == record {
				t.Fatalf("the record was not rewritten: %v", err)
			}
			wantText(t, m.launchError(), refused)
		})
	}
}

func TestAServerCannotBuildOnAnotherDaemonsRecord(t *testing.T) {
	m := newMachine(t, instance.New)
	keys := fmt.Sprintf(`"sandbox":{"mode":"workspace","filesystem":{"write-outside":[%q]}},"mcp":[%s]`, m.Outside, foreign)
	record := m.inherit("stub", fmt.Sprintf(`"workspacePath": %q, "environment": {%s}`, m.Workspace, keys))
	for _, row := range []string{declares(keys), `{"runtime":{"adapter":"claude"}}`} {
		wantText(t, fmt.Sprint(m.apply(row).Refusals), "write-outside", "node server.js", "workspace.path")
	}
	m.Server.Assign("alpha", stub)
	m.approve()
	wantText(t, fmt.Sprint(m.apply(declares(`"mcp":[`+foreign+`]`)).Refusals), "node server.js", "workspace.path")
	if m.Record("alpha") != record {
		t.Error(m.Record("alpha"))
	}
}

func TestAnotherDaemonsRecordRunsUnaskedWithinWhatIsAllowed(t *testing.T) {
	m := newMachine(t, instance.New)
	m.inherit("claude", fmt.Sprintf(`"workspacePath": %q, "environment": {%s}`, m.Path("workspaces/alpha"), shell))
	if status := m.apply(`{}`); status.Troubled() || m.launchError() != "<nil>" {
		t.Errorf("%+v, %s", status, m.launchError())
	}
}

func TestAttachingWithAnEnvironmentMakesATakenOverSeatTheOperators(t *testing.T) {
	m := newMachine(t, instance.New)
	m.inherit("claude", fmt.Sprintf(`"workspacePath": %q, "environment": {%s}`, m.Outside, tools))
	attachment := seat.Attachment{Adapter: "claude", Name: "alpha", Pod: m.Server.Pod}
	_, _, err := m.site().Attach(t.Context(), attachment)
	wantText(t, fmt.Sprint(err), "needs approval")
	attachment.EnvironmentFile = m.Write("own.json", `{"model":"m"}`)
	if _, _, err := m.site().Attach(t.Context(), attachment); err != nil {
		t.Fatal(err)
	}
	m.Save("tokens/alpha.json", strings.Replace(m.Record("alpha"), `"model": "m"`, `"model":"edited"`, 1))
	if options, err := m.site().Sandbox(t.Context(), "alpha"); err != nil || !options.Unconfined || options.Workspace == m.Outside {
		t.Errorf("%+v, %v", options, err)
	}
}

// The fixture is an operator's record for which the first release minted a
// token. That added machineId, and left no notes.
func TestAnOperatorsRecordFromTheFirstReleaseNeedsNoApproval(t *testing.T) {
	m := newMachine(t, instance.New)
	fixture, err := os.ReadFile("testdata/record-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	m.Save("tokens/alpha.json", string(fixture))
	if options, err := m.site().Sandbox(t.Context(), "alpha"); err != nil || !options.Unconfined {
		t.Errorf("%+v, %v", options, err)
	}
}
