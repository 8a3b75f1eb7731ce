package api

import (
	"errors"
	"io"
	"net/http"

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
	content := requestBody{http.MaxBytesReader(r.w, part, core.MaxUpload)}
	f, err := r.hub.Upload(r.Context(), r.caller, r.pod(), part.FileName(), part.Header.Get("Content-Type"), content)
	return core.Attachment(f), err
}

// A requestBody tells the caller's faults from those of the hub that stores it.
type requestBody struct{ io.Reader }

func (b requestBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if errors.Is(err, io.EOF) {
		return n, err
	}
	return n, unreadable(err)
}

func listFiles(r *request) (any, error) {
	files, err := r.hub.Files(r.Context(), r.caller, r.pod())
	return struct {
		Files []file `json:"files"`
	}{list(files, fileOf)}, err
}

// fileContent is for a model to read, so it gives text only, and not too much.
func fileContent(r *request) (any, error) {
	f, text, err := r.hub.FileText(r.Context(), r.caller, r.pod(), r.PathValue("file"))
	reply := struct {
		file
		Content *string `json:"content"`
		Note    string  `json:"note,omitempty"`
	}{file: fileOf(f), Content: text}
	if text == nil {
		reply.Note = "This file is not text."
	} else if f.Size > core.MaxFileText {
		reply.Note = "This is the first 1 MiB of the file."
	}
	return reply, err
}

func download(r *request) (any, error) {
	return nil, web.SendFile(r.w, r.Request, r.log, r.hub, r.caller, r.PathValue("file"))
}
