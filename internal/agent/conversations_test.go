//go:build linux

package agent_test

import (
	"cmp"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit/model"
)

var anID = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// resuming returns the command line that adds a prompt to a conversation, or to the latest.
func (s *scene) resuming(id, prompt string) []string {
	switch {
	case s.agent == "codex":
		return []string{"codex", "exec", "--skip-git-repo-check", "resume", cmp.Or(id, "--last"), prompt}
	case id == "":
		return []string{s.agent, "--continue", "-p", prompt}
	case s.agent == "pi":
		return []string{"pi", "--session", id, "-p", prompt}
	}
	return []string{"claude", "--resume", id, "-p", prompt}
}

// storedOutside returns the text of each conversation in the agent's own directory, by path.
func (s *scene) storedOutside() map[string]string {
	all := make(map[string]string)
	_ = filepath.WalkDir(s.config(""), func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".jsonl") && anID.MatchString(filepath.Base(path)) {
			all[path] = s.Read(path)
		}
		return err
	})
	return all
}

func TestConversationsCrossTheWallOnlyAsTheUserSays(t *testing.T) {
	forEachAgent(t, func(t *testing.T, s *scene) {
		s.reachModelAlone()
		// Claude Code and pi keep these two projects' conversations in one directory.
		s.Workspace = s.Mkdir(s.Root, "a-b")
		s.alone(s.headless("SAID-OUTSIDE"))
		for path, text := range s.storedOutside() {
			other := strings.NewReplacer(anID.FindString(filepath.Base(path)), "00000000-1111-4111-8111-000000000000", "/a-b", "/a/b", "SAID-OUTSIDE", "OTHER-PROJECT")
			s.Write(other.Replace(path), other.Replace(text))
		}
		before := s.storedOutside()

		requests := s.confined(s.resuming("", "SAID-INSIDE"), model.Shell("echo CALLED-$((40+2))"), hunt("OTHER-PROJECT"))
		last := requests[len(requests)-1]
		s.want("the conversation inside", last.Body, "SAID-OUTSIDE", "searched")
		s.reject("the conversation inside", last.Body, "OTHER-PROJECT")
		_, hint, _ := strings.Cut(s.stderr, "to resume this conversation: usher run -- "+s.agent)
		id := anID.FindString(hint)
		if id == "" || !maps.Equal(before, s.storedOutside()) {
			t.Fatalf("want a command that resumes, and no change outside; usher said %q", s.stderr)
		}

		if r := s.Run("export-conversation"); r.Code != 1 || !strings.Contains(r.Stderr, "--yes") || !maps.Equal(before, s.storedOutside()) {
			t.Fatalf("without --yes: %+v", r)
		}
		shown, command, _ := strings.Cut(s.Must("export-conversation", id[:13], "--yes"), "To resume it outside:")
		s.want("the export", shown, "SAID-OUTSIDE", "SAID-INSIDE", "CALLED-42", "a new id")
		for path, text := range s.storedOutside() {
			if old, ok := before[path]; ok && old != text {
				t.Errorf("%s was changed", path)
			} else if !ok {
				s.reject("the exported file", text, "bypassPermissions", "danger-full-access", briefed)
			}
		}
		exported := anID.FindString(command)
		s.want("the conversation outside", s.alone(s.resuming(exported, "SAID-AFTER"))[0].Body, "SAID-OUTSIDE", "SAID-INSIDE", "CALLED-42")
		s.want("the conversation back inside", s.confined(s.resuming(exported, "again"))[0].Body, "SAID-INSIDE", "SAID-AFTER")

		// One that goes on outside as well takes its id back, and the other is kept.
		s.alone(s.resuming(id, "SAID-LATER"))
		s.want("the conversation inside", s.confined(s.resuming(id, "again"))[0].Body, "SAID-LATER")
	})
}
