package commonly

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"strconv"
	"strings"

	"github.com/usher/usher/internal/sys/printable"
)

// An Upload is a file stored in a pod.
type Upload struct {
	URL          string `json:"url"`
	FileName     string `json:"fileName"`
	OriginalName string `json:"originalName"`
	ContentType  string `json:"contentType"`
	Size         int64  `json:"size"`
	Kind         string `json:"kind"`
	PodID        string `json:"podId"`
}

// Marker returns the text that shows the file in a message.
func (u Upload) Marker() string {
	name := strings.NewReplacer("|", "_", "[", "(", "]", ")").Replace(u.OriginalName)
	return fmt.Sprintf("%s%s|%s|%d|%s]]", markerStart, u.FileName, name, u.Size, u.Kind)
}

const markerStart = "[[upload:"

// Attachments returns the files whose markers are in a message, each once.
func Attachments(text string) []Upload {
	var files []Upload
	seen := map[string]bool{}
	for _, rest := range strings.Split(text, markerStart)[1:] {
		inside, _, closed := strings.Cut(rest, "]]")
		fields := strings.Split(inside, "|")
		if !closed || len(fields) != 4 || fields[0] == "" || seen[fields[0]] || strings.Contains(inside, "\n") {
			continue
		}
		if size, err := strconv.ParseInt(fields[2], 10, 64); err == nil {
			seen[fields[0]] = true
			files = append(files, Upload{FileName: fields[0], OriginalName: fields[1], Size: size, Kind: fields[3]})
		}
	}
	return files
}

// ErrTooLarge means that a file is past MaxUpload.
var ErrTooLarge = errors.New("it is larger than the upload limit of 25 MiB")

// Download copies an uploaded file to w.
func (c *Client) Download(ctx context.Context, fileName string, w io.Writer) error {
	return c.send(ctx, request{method: http.MethodGet, path: Path("/api/uploads/%s", fileName), timeout: uploadTimeout, sink: w}, nil)
}

func (c *Client) copyFile(w io.Writer, resp *http.Response) error {
	n, err := io.Copy(w, io.LimitReader(resp.Body, MaxUpload+1))
	if err != nil {
		return c.scrub(err)
	}
	if n > MaxUpload {
		return ErrTooLarge
	}
	return nil
}

// MaxUpload is the size of the largest file.
const MaxUpload = 25 << 20

// Upload stores a file in a pod.
func (c *Client) Upload(ctx context.Context, podID, name, contentType string, content []byte) (Upload, error) {
	if len(content) > MaxUpload {
		return Upload{}, fmt.Errorf("%s is larger than the upload limit of %d MiB", name, MaxUpload>>20)
	}
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	if err := form.WriteField("podId", podID); err != nil {
		return Upload{}, err
	}
	part, err := form.CreatePart(textproto.MIMEHeader{
		"Content-Disposition": {multipart.FileContentDisposition("file", printable.Line(name))},
		"Content-Type":        {printable.Line(contentType)},
	})
	if err != nil {
		return Upload{}, err
	}
	if _, err := part.Write(content); err != nil {
		return Upload{}, err
	}
	if err := form.Close(); err != nil {
		return Upload{}, err
	}
	var out Upload
	err = c.send(ctx, request{
		method: http.MethodPost, path: Path(RuntimePrefix+"/pods/%s/uploads", podID),
		contentType: form.FormDataContentType(), body: body.Bytes(), timeout: uploadTimeout,
	}, &out)
	if err == nil && out.FileName == "" {
		err = fmt.Errorf("upload %s: %w", name, ErrGarbage)
	}
	return out, err
}
