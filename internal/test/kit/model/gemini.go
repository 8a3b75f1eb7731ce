package model

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// A geminiRequest is a call of Google's API. Code Assist wraps one in another.
type geminiRequest struct {
	Request  *geminiRequest
	Tools    []struct{ FunctionDeclarations []struct{ Name string } }
	Contents []struct {
		Role  string
		Parts []struct {
			Text             string
			FunctionResponse *struct{ Response json.RawMessage }
		}
	}
}

func isGemini(path string) bool { return strings.HasSuffix(strings.ToLower(path), "generatecontent") }

func parseGemini(from *http.Request, body []byte) (Request, error) {
	wire := new(geminiRequest)
	if err := json.Unmarshal(body, wire); err != nil {
		return Request{}, err
	}
	if wire.Request != nil {
		wire = wire.Request
	}
	r := Request{Path: from.URL.Path, Header: from.Header.Clone(), Body: string(body)}
	for _, group := range wire.Tools {
		for _, f := range group.FunctionDeclarations {
			r.tools, r.Tools = append(r.tools, tool{name: f.Name}), append(r.Tools, f.Name)
		}
	}
	for _, content := range wire.Contents {
		for _, part := range content.Parts {
			if part.FunctionResponse != nil {
				r.Results = append(r.Results, string(part.FunctionResponse.Response))
			} else if content.Role == "user" {
				r.Prompts = append(r.Prompts, part.Text)
			}
		}
	}
	r.aside = len(r.tools) == 0
	return r, nil
}

// geminiWriter returns what writes a reply in the form that the path asks for.
func geminiWriter(path string) func(io.Writer, reply) {
	return func(w io.Writer, r reply) {
		part := `{"text":` + quote(r.text) + `}`
		if r.call.name != "" {
			part = `{"functionCall":{"name":` + quote(r.call.name) + `,"args":` + r.input + `}}`
		}
		body := `{"candidates":[{"finishReason":"STOP","content":{"role":"model","parts":[` + part + `]}}]}`
		if strings.Contains(path, "internal:") {
			body = `{"response":` + body + `}`
		}
		if strings.Contains(path, ":stream") {
			body = "data: " + body + "\n\n"
		}
		fmt.Fprint(w, body)
	}
}
