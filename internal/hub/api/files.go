package api

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/usher/usher/internal/commonly"
	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/hub/web"
)

type file struct {
	FileName    string     `json:"fileName"`
	Name        string     `json:"name"`
	ContentType string     `json:"contentType"`
	Size        int64      `json:"size"`
	UploadedAt  store.Time `json:"uploadedAt"`
}

func fileOf(f store.File) file { return file{f.ID, f.Name, f.ContentType, f.Size, f.Created} }

func upload(r *request) (any, error) {
	const framing = 64 << 10 // the other parts, and the headers of each
	if err := web.LimitBody(r.w, r.Request, core.MaxUpload+framing); err != nil {
		return nil, err
	}
	parts, err := r.MultipartReader()
	if err != nil {
		return nil, core.Invalid("file", "must be sent as multipart/form-data")
	}
	part, err := parts.NextPart()
	for err == nil && part.FormName() != "file" {
		part, err = parts.NextPart()
	}
	if errors.Is(err, io.EOF) {
		return nil, core.Invalid("file", "is required")
	} else if err != nil {
		return nil, unreadable(err)
	}
	done, err := r.hub.Transfer(r.Context())
	if err != nil {
		return nil, err
	}
	defer done()
	content, err := io.ReadAll(http.MaxBytesReader(r.w, part, core.MaxUpload))
	if err != nil {
		return nil, unreadable(err)
	}
	f, err := r.hub.Upload(r.Context(), r.caller, r.pod(), part.FileName(), part.Header.Get("Content-Type"), content)
	kind := "document"
	if strings.HasPrefix(f.ContentType, "image/") {
		kind = "image"
	}
	return commonly.Upload{URL: "/api/uploads/" + f.ID, FileName: f.ID, OriginalName: f.Name, ContentType: f.ContentType, Size: f.Size, Kind: kind, PodID: f.PodID}, err
}

func listFiles(r *request) (any, error) {
	files, err := r.hub.Files(r.Context(), r.caller, r.pod())
	return struct {
		Files []file `json:"files"`
	}{list(files, fileOf)}, err
}

// fileContent is for a model to read, so it gives text only, and not too much.
func fileContent(r *request) (any, error) {
	const maxText = 1 << 20
	return nil, web.WithFile(r.Request, r.hub, r.caller, r.pod(), r.PathValue("file"), func(f store.File, content []byte) {
		reply := struct {
			file
			Content *string `json:"content"`
			Note    string  `json:"note,omitempty"`
		}{file: fileOf(f), Note: "This file is not text."}
		if utf8.Valid(content) {
			reply.Content, reply.Note = new(strings.ToValidUTF8(string(content[:min(len(content), maxText)]), "")), ""
			if len(content) > maxText {
				reply.Note = "This is the first 1 MiB of the file."
			}
		}
		r.send(reply)
	})
}

func download(r *request) (any, error) {
	return nil, web.SendFile(r.w, r.Request, r.hub, r.caller, r.PathValue("file"))
}
