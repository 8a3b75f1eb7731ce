package core

import (
	"context"
	"io"
	"mime"
	"net/http"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
)

// What one pod can hold.
const (
	maxFiles     = 10_000
	maxFileBytes = 1 << 30
)

// Upload stores a file in a pod. The name is kept for display only.
func (h *Hub) Upload(ctx context.Context, c Caller, podID, name, contentType string, content io.Reader) (store.File, error) {
	if err := line("file", name, 255); err != nil {
		return store.File{}, Invalid("file", "must have a name of 1 to 255 characters on one line")
	}
	f := store.File{ID: c.newID(), PodID: podID, Name: name, Created: store.Now()}
	if ext := strings.ToLower(path.Ext(name)); len(ext) <= 10 && spelled(strings.TrimPrefix(ext, "."), "") {
		f.ID += ext
	}
	if f.ContentType, _, _ = mime.ParseMediaType(contentType); f.ContentType == "" || len(f.ContentType) > 120 {
		f.ContentType = "application/octet-stream"
	}
	err := h.queues.uploads.Do(ctx, c.personID(), func() error {
		received, err := receive(content)
		if err != nil {
			return err
		}
		defer received.close()
		f.Size = received.size
		return h.queues.wholeFiles.Do(ctx, everyone, func() error { return h.addFile(ctx, c, f, received) })
	})
	return f, err
}

// Attachment describes a file as the protocol does.
func Attachment(f store.File) commonly.Upload {
	kind := "document"
	if strings.HasPrefix(f.ContentType, "image/") {
		kind = "image"
	}
	return commonly.Upload{URL: "/api/uploads/" + f.ID, FileName: f.ID, OriginalName: f.Name, ContentType: f.ContentType, Size: f.Size, Kind: kind, PodID: f.PodID}
}

func (h *Hub) addFile(ctx context.Context, c Caller, f store.File, received spool) error {
	content, err := received.bytes()
	if err != nil {
		return err
	}
	return h.changeAs(ctx, c, f.PodID, func(tx *store.Tx) error {
		if _, err := memberPod(tx, c, f.PodID); err != nil {
			return err
		}
		if tx.File(f.ID) != nil {
			return repeated()
		}
		if count, size := tx.FileUsage(f.PodID); count >= maxFiles || size+f.Size > maxFileBytes {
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

func readableFile(tx *store.Tx, c Caller, id string) (store.File, error) {
	f := tx.File(id)
	if f == nil {
		return store.File{}, notFound("File")
	}
	_, err := readablePod(tx, c, f.PodID)
	return *f, err
}

// Download calls send with each piece of a file, and at least once. While send
// waits for a slow client, it holds one piece and no transaction.
func (h *Hub) Download(ctx context.Context, c Caller, id string, send func(f store.File, piece []byte) error) error {
	const pieceSize = 4 << 20 // not smaller, as SQLite reads the whole file for each
	return h.queues.downloads.Do(ctx, c.personID(), func() error {
		var f store.File
		for offset := int64(0); offset == 0 || offset < f.Size; offset += pieceSize {
			piece, err := read(ctx, h, func(tx *store.Tx) (_ []byte, err error) {
				if f, err = readableFile(tx, c, id); err != nil {
					return nil, err
				}
				return tx.FilePiece(id, offset, pieceSize), nil
			})
			if err != nil {
				return err
			}
			if err := send(f, piece); err != nil {
				return err
			}
		}
		return nil
	})
}

// MaxFileText is the most of a file that FileText returns.
const MaxFileText = 1 << 20

// FileText returns a file of one pod with the start of its text, which is nil
// if the file is not text.
func (h *Hub) FileText(ctx context.Context, c Caller, podID, id string) (f store.File, text *string, err error) {
	load := func(tx *store.Tx) (err error) {
		f, err = readableFile(tx, c, id)
		if f.PodID != podID {
			return notFound("File")
		}
		if err != nil {
			return err
		}
		if content := tx.FileContent(id); utf8.Valid(content) {
			start := string(content[:min(len(content), MaxFileText)])
			text = new(strings.ToValidUTF8(start, "")) // the cut may split a character
		}
		return nil
	}
	err = h.queues.downloads.Do(ctx, c.personID(), func() error {
		return h.queues.wholeFiles.Do(ctx, everyone, func() error { return h.store.Read(ctx, load) })
	})
	return f, text, err
}
