package serve

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"unicode/utf8"

	"github.com/usher/usher/internal/frontend/rpc"
	"github.com/usher/usher/internal/sandbox/filetool"
)

// maxFile is the largest file that fs/read returns. It fits a message as base64.
const maxFile = 8 << 20

const encodingBase64 = "base64"

// encode returns contents as text if all are UTF-8, or else all as base64.
func encode(contents ...[]byte) (texts []string, encoding string) {
	text := func(b []byte) string { return string(b) }
	for _, content := range contents {
		if !utf8.Valid(content) {
			text, encoding = base64.StdEncoding.EncodeToString, encodingBase64
		}
	}
	for _, content := range contents {
		texts = append(texts, text(content))
	}
	return texts, encoding
}

func decode(text, encoding string) ([]byte, error) {
	switch encoding {
	case "", "utf8", "utf-8":
		return []byte(text), nil
	case encodingBase64:
		content, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			return nil, invalid("%v", err)
		}
		return content, nil
	}
	return nil, invalid("encoding must be base64 or utf8, not %.40q", encoding)
}

type readParams struct {
	Path string `json:"path"`
}

type readResult struct {
	Content  string `json:"content"`
	Encoding string `json:"encoding,omitempty"`
}

func (s *server) readFile(ctx context.Context, p readParams) (any, error) {
	if p.Path == "" {
		return nil, invalid("path is required")
	}
	content, err := filetool.ReadFile(ctx, s.sb, p.Path, maxFile)
	if err != nil {
		return nil, s.fileError(err)
	}
	texts, encoding := encode(content)
	return readResult{texts[0], encoding}, nil
}

type writeParams struct {
	Path     string  `json:"path"`
	Content  *string `json:"content"`
	Encoding string  `json:"encoding"`
}

type writeResult struct {
	Bytes   int  `json:"bytes"`
	Private bool `json:"private,omitempty"`
}

func (s *server) writeFile(ctx context.Context, p writeParams) (any, error) {
	if p.Path == "" || p.Content == nil {
		return nil, invalid("path and content are required")
	}
	content, err := decode(*p.Content, p.Encoding)
	if err != nil {
		return nil, err
	}
	private, err := filetool.WriteFile(ctx, s.sb, p.Path, content)
	if err != nil {
		return nil, s.fileError(err)
	}
	return writeResult{len(content), private}, nil
}

// fileError attaches the details that a client needs to offer a grant.
func (s *server) fileError(err error) error {
	var failed *filetool.Error
	if !errors.As(err, &failed) {
		return err
	}
	if failed.Denied() {
		s.conn.Queued.Notify("policy/denied", notice{Message: failed.Error(), Hint: failed.Hint, Path: failed.Path})
	}
	data, _ := json.Marshal(failed) // strings cannot fail
	return &rpc.Error{Code: rpc.CodeFailed, Message: failed.Error(), Data: data}
}
