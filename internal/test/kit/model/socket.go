package model

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"

	"golang.org/x/net/websocket"
)

// serveSocket speaks the Responses API over a WebSocket: a message for each
// request, and one for each event of its reply.
func (s *Server) serveSocket(w http.ResponseWriter, r *http.Request) {
	websocket.Server{Handler: func(socket *websocket.Conn) {
		var conversation []json.RawMessage
		for {
			var message map[string]json.RawMessage
			if websocket.JSON.Receive(socket, &message) != nil {
				return
			}
			// A request that continues another holds only what is new.
			var input []json.RawMessage
			_ = json.Unmarshal(message["input"], &input)
			if message["previous_response_id"] == nil {
				conversation = nil
			}
			conversation = append(conversation, input...)
			message["input"] = json.RawMessage(quote(conversation))
			for _, event := range s.eventsFor(r, message) {
				if websocket.Message.Send(socket, event) != nil {
					return
				}
			}
		}
	}}.ServeHTTP(w, r)
}

func (s *Server) eventsFor(r *http.Request, message map[string]json.RawMessage) []string {
	if string(message["generate"]) == "false" { // it only warms the connection up
		response := `"response":{"id":` + newID("resp") + `}}`
		return []string{`{"type":"response.created",` + response, `{"type":"response.completed",` + response}
	}
	answer := s.answer(r, []byte(quote(message)))
	if answer.status != 0 {
		return []string{fmt.Sprintf(`{"type":"error","status":%d,"error":{"type":"scripted","message":"scripted failure %[1]d"}}`, answer.status)}
	}
	var stream bytes.Buffer
	streamResponses(&stream, answer)
	var events []string
	for line := range bytes.Lines(stream.Bytes()) {
		if data, ok := bytes.CutPrefix(line, []byte("data: ")); ok {
			events = append(events, string(bytes.TrimSpace(data)))
		}
	}
	return events
}
