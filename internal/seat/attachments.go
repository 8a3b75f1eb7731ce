package seat

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/printable"
)

const maxAttachments = 10

func (site Site) attachmentsOf(key string) string {
	return filepath.Join(site.Dirs.State, attachmentsDir, key)
}

// fetchAttachments gives the turn the files of its message, and those that
// people shared just before. It keeps no others, so a turn in one pod never
// sees another's.
func (t *turn) fetchAttachments(ctx context.Context) {
	own := commonly.Attachments(request(t.event))
	files := slices.Clone(own)
	for _, m := range slices.Backward(t.before) {
		for _, file := range commonly.Attachments(m.Content) {
			if !m.IsBot && !slices.Contains(files, file) {
				files = append(files, file)
			}
		}
	}
	if len(own) > maxAttachments {
		t.progress.tell(commonly.Problem{Cause: fmt.Sprintf("The seat was given only the first %d files.", maxAttachments), Next: "Send the rest in another message."})
	}
	files = files[:min(len(files), maxAttachments)]
	dir := t.site.attachmentsOf(t.seat.Key)
	if err := keepOnly(dir, files); err != nil {
		t.warn(fmt.Errorf("the turn ran without its attachments: %w", err))
		return
	}
	for _, file := range files {
		path, err := t.fetch(ctx, dir, file)
		if err == nil {
			t.attached = append(t.attached, path)
			continue
		}
		name := printable.Line(file.OriginalName)
		t.unfetched = append(t.unfetched, fmt.Sprintf("%q (fileName %q)", name, printable.Line(file.FileName)))
		switch {
		case !slices.Contains(own, file):
		case errors.Is(err, commonly.ErrTooLarge):
			t.progress.tell(commonly.Problem{Cause: fmt.Sprintf("The seat did not get %q: %v.", name, commonly.ErrTooLarge), Next: "Share a smaller file."})
		case t.client.IsHub(): // an instance may serve files only through the agent's tools
			t.progress.tell(commonly.Problem{Cause: sentence(fmt.Sprintf("The seat did not get %q: %v", name, err)), Next: "Upload it again."})
		}
	}
}

func keepOnly(dir string, files []commonly.Upload) error {
	entries, _ := os.ReadDir(dir) // it exists only after an attachment
	var errs []error
	for _, entry := range entries {
		if !slices.ContainsFunc(files, func(file commonly.Upload) bool { return dirs.Key(file.FileName) == entry.Name() }) {
			errs = append(errs, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(errs...)
}

func (t *turn) fetch(ctx context.Context, dir string, file commonly.Upload) (string, error) {
	if file.Size > commonly.MaxUpload {
		return "", commonly.ErrTooLarge
	}
	extension := filepath.Ext(file.OriginalName)
	name := dirs.Slug(strings.TrimSuffix(file.OriginalName, extension))
	if extension != "" {
		name += "." + dirs.Slug(extension)
	}
	path := filepath.Join(dir, dirs.Key(file.FileName), name)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if err := errors.Join(os.RemoveAll(filepath.Dir(path)), os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return "", err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".partial-")
	if err != nil {
		return "", err
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(t.client.Download(ctx, file.FileName, draft), draft.Close()); err != nil {
		return "", err
	}
	return path, os.Rename(draft.Name(), path)
}

// showAttachments lets the sandbox read them. They lie in usher's state, into
// which only a built-in rule reaches.
func (t *turn) showAttachments(sp *spawn) {
	if len(t.attached) == 0 {
		return
	}
	dir := t.site.attachmentsOf(t.seat.Key)
	layer := policy.Layer{Origin: policy.Builtin}
	layer.Add(policy.Read, "built-in: the message's attachments", dir)
	sp.options.Layers, sp.turn.Readable = append(sp.options.Layers, layer), []string{dir}
}

func (t *turn) aboutAttachments() []string {
	var parts []string
	if len(t.attached) > 0 {
		parts = append(parts, "Files that people shared in the pod, newest first, which you can read:\n- "+strings.Join(t.attached, "\n- "))
	}
	if len(t.unfetched) > 0 {
		parts = append(parts, "Shared files that could not be fetched for you; try commonly_read_file:\n- "+strings.Join(t.unfetched, "\n- "))
	}
	return parts
}
