package agent

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/usher/usher/internal/agent/conversation"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/sys/rawjson"
)

// importDelay keeps the copying of conversations out of an agent's own start.
const importDelay = time.Second

// conversationsOutside returns the directory that holds the workspace's conversations.
func (a *Adapter) conversationsOutside(r Request) string {
	dir := a.dirOutside(r)
	if a.Name == "pi" {
		settings, _ := decodeFile[rawjson.Object](filepath.Join(dir, "settings.json")) // a launch reports a broken one
		if moved := cmp.Or(r.Env.Get("PI_CODING_AGENT_SESSION_DIR"), settings.Text("sessionDir")); moved != "" {
			return r.Dirs.Abs(moved, r.Workspace)
		}
	}
	return filepath.Join(dir, a.conversations.Dir(r.Workspace))
}

// importConversations lets the agent resume those that the workspace had
// outside. Only a command that resumes one waits for them.
func (in *Instance) importConversations() {
	format := in.Adapter.conversations
	if format == nil || in.request.Seat {
		return
	}
	job := conversation.Import{
		Format: format, Workspace: in.request.Workspace, From: in.Adapter.conversationsOutside(in.request),
		To: in.state.history, Wanted: in.request.Command,
	}
	if place := in.files.Find(job.From); place.Info == nil || in.userHides(place.Path) || place.Steerable(in.everWritable) != "" {
		return
	}
	run := func(ctx context.Context) error {
		if err := job.Run(ctx); err != nil {
			return fmt.Errorf("not all conversations in %s can be resumed inside: %w", in.short(job.From), err)
		}
		return nil
	}
	if format.Resumes(in.request.Command) || in.Adapter.isEmbedded(in.request.Command) {
		err := run(context.Background())
		in.stopImport = func() error { return err }
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	timer := time.AfterFunc(importDelay, func() { done <- run(ctx) })
	in.stopImport = sync.OnceValue(func() error {
		cancel()
		if timer.Stop() {
			return nil
		}
		return <-done
	})
}

// A Conversation is one that is stored in a private home.
type Conversation struct {
	conversation.File
	Agent *Adapter
}

// ResumeCommand returns the agent's own command that resumes the conversation with that id.
func (a *Adapter) ResumeCommand(id string) []string {
	return append(slices.Clone(a.conversations.Resume), id)
}

func (a *Adapter) openHistory(home string) (*os.Root, error) {
	root, err := os.OpenRoot(home)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return root.OpenRoot(historyDir(a.Name) + "/.")
}

// Conversations returns those of a workspace in its private home, newest first.
func Conversations(home, workspace string) (all []Conversation) {
	for _, a := range adapters() {
		history, err := a.openHistory(home)
		if err != nil {
			continue
		}
		if a.conversations != nil {
			for _, file := range a.conversations.List(history, workspace) {
				all = append(all, Conversation{file, a})
			}
		}
		history.Close()
	}
	slices.SortStableFunc(all, func(a, b Conversation) int { return b.Modified.Compare(a.Modified) })
	return all
}

// An Export is a conversation on its way out of a private home.
type Export struct {
	*conversation.Copy
	Conversation Conversation
	dir          string
}

// PrepareExport reads the conversation. It changes nothing.
func (c Conversation) PrepareExport(home string, r Request) (*Export, error) {
	history, err := c.Agent.openHistory(home)
	if err != nil {
		return nil, err
	}
	defer history.Close()
	e := &Export{Conversation: c, dir: c.Agent.conversationsOutside(r)}
	if link := paths.Find(e.dir).Steerable(r.OnceWritten); link != "" {
		return nil, fmt.Errorf("a sandbox could have written the link %s, on the way to where the conversation would go; remove it", link)
	}
	e.Copy, err = c.Agent.conversations.Prepare(history, c.File, r.Workspace, e.dir)
	return e, err
}

// Write makes the conversation resumable outside, and returns its file.
func (e *Export) Write() (string, error) { return e.Save(e.dir) }
