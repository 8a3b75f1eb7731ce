package drive

import (
	"encoding/json"

	"github.com/usher/usher/internal/frontend/rpc"
	"github.com/usher/usher/internal/policy"
)

type toolCall struct {
	Name      string `json:"name"`
	Arguments texts  `json:"arguments"`
}

func openMCP(l Launch) (*Session, error) {
	c, err := startClient(l, "mcp")
	if err != nil {
		return nil, err
	}
	hello := json.RawMessage(`{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"usher","version":"1"}}`)
	if err := c.call("initialize", hello, nil); err != nil {
		c.close()
		return nil, err
	}
	c.conn.Notify("notifications/initialized", texts{})
	use := func(tool string, args texts) (string, error) {
		var result struct {
			Content [1]struct{ Text string }
			IsError bool
		}
		err := c.call("tools/call", toolCall{tool, args}, &result)
		if result.IsError {
			return "", &rpc.Error{Code: rpc.CodeFailed, Message: result.Content[0].Text}
		}
		return result.Content[0].Text, err
	}
	return &Session{
		Close:  c.close,
		Change: l.change,
		Run: func(script string) (string, error) {
			return use("Bash", texts{"command": "sh -c " + policy.ShellWord(script) + "; :"})
		},
		ReadFile: func(path string) (string, error) { return use("Read", texts{"file_path": path}) },
		WriteFile: func(path, content string) error {
			_, err := use("Write", texts{"file_path": path, "content": content})
			return err
		},
	}, nil
}
