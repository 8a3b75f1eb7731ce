package core

import (
	"context"
	"mime"
	"net/http"
	"path"
	"strings"

	"github.com/usher/usher/internal/hub/store"
)

// What one pod can hold.
const (
	maxFiles     = 10_000
	maxFileBytes = 1 << 30
)

// Upload stores a file in a pod. The name is kept for display only.
func (h *Hub) Upload(ctx context.Context, c Caller, podID, name, contentType string, content []byte) (store.File, error) {
	if err := line("file", name, 255); err != nil {
		return store.File{}, Invalid("file", "must have a name of 1 to 255 characters on one line")
	}
	f := store.File{ID: store.NewID(), PodID: podID, Name: name, Size: int64(len(content)), Created: store.Now()}
	if ext := strings.ToLower(path.Ext(name)); len(ext) <= 10 && spelled(strings.TrimPrefix(ext, "."), "") {
		f.ID += ext
	}
	if f.ContentType, _, _ = mime.ParseMediaType(contentType); f.ContentType == "" || len(f.ContentType) > 120 {
		f.ContentType = "application/octet-stream"
	}
	return f, h.changeAs(ctx, c, podID, func(tx *store.Tx) error {
		if _, err := memberPod(tx, c, podID); err != nil {
			return err
		}
		if count, size := tx.FileUsage(podID); count >= maxFiles || size+f.Size > maxFileBytes {
			return refuse(http.StatusRequestEntityTooLarge, "limit_reached", "That would pass a pod's limit of %d files or %d GiB", maxFiles, maxFileBytes>>30).at("file")
		}
		tx.AddFile(f, content)
		return nil
	})
}

// Files returns a pod's newest files.
func (h *Hub) Files(ctx context.Context, c Caller, podID string) ([]store.File, error) {
	const limit = 200
	return read(ctx, h, func(tx *store.Tx) ([]store.File, error) {
		if _, err := readablePod(tx, c, podID); err != nil {
			return nil, err
		}
		return tx.Files(podID, limit), nil
	})
}

// File returns a file from a pod that the caller can read; if podID is set, from that one.
func (h *Hub) File(ctx context.Context, c Caller, podID, id string) (f store.File, content []byte, err error) {
	err = h.store.Read(ctx, func(tx *store.Tx) error {
		var ok bool
		if f, ok = found(tx.File(id)); !ok || podID != "" && f.PodID != podID {
			return notFound("File")
		}
		if _, err := readablePod(tx, c, f.PodID); err != nil {
			return err
		}
		content = tx.FileContent(id)
		return nil
	})
	return f, content, err
}

// Transfer waits for one of a few places, which bound the memory that files in
// transit take. Call done when the file has been stored or sent.
func (h *Hub) Transfer(ctx context.Context) (done func(), err error) {
	return acquire(ctx, h.transfers)
}
