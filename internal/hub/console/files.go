package console

import (
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/hub/web"
)

func download(r *request) error {
	return web.SendFile(r.w, r.Request, r.log, r.hub, r.caller, r.PathValue("file"))
}

// upload takes a form whose last part is a file. The page's script is sent the
// text that shows the file in a message; without it, that text is posted.
func upload(r *request) error {
	file, err := receiveFile(r)
	if errors.As(err, new(*http.MaxBytesError)) {
		err = &core.Refusal{Status: http.StatusRequestEntityTooLarge, Message: fmt.Sprintf("The file is larger than the limit of %d MiB; share a smaller one", core.MaxUpload>>20)}
	}
	marker := core.Attachment(file).Marker()
	switch {
	case err == nil && r.scripted():
		r.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(r.w, marker) // the caller has gone
		return nil
	case err == nil:
		r.caller = r.caller.Once(marker)
		_, err = r.hub.Post(r.Context(), r.caller, r.pod(), marker, 0)
	}
	if err = r.unlessRepeated(err); err == nil {
		return r.redirect("/pods/" + r.pod())
	} else if r.scripted() {
		return err
	}
	r.failedForm, r.refusal = "message", web.Refusal(r.w, r.Request, r.log, err)
	return show(chatPage)(r)
}

func receiveFile(r *request) (store.File, error) {
	const framing, maxFields = 64 << 10, 4
	if err := web.LimitBody(r.w, r.Request, core.MaxUpload+framing); err != nil {
		return store.File{}, err
	}
	parts, err := r.MultipartReader()
	for fields := (url.Values{}); err == nil && len(fields) <= maxFields; {
		var part *multipart.Part
		if part, err = parts.NextPart(); err != nil {
			break
		}
		if part.FormName() != "file" {
			value, _ := io.ReadAll(io.LimitReader(part, 256)) // a part of a token is a wrong one
			fields.Set(part.FormName(), string(value))
			continue
		}
		fields.Set("file", part.FileName())
		if err := r.admit(fields); err != nil {
			return store.File{}, err
		}
		return r.hub.Upload(r.Context(), r.caller, r.pod(), part.FileName(), part.Header.Get("Content-Type"), http.MaxBytesReader(r.w, part, core.MaxUpload))
	}
	return store.File{}, core.Invalid("The form", "holds no file; choose one")
}
