package mcp_test

import (
	"context"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/client"
)

func asking(w *kit.World) obj {
	return obj{"command": "usher add-dir " + w.Outside + " && touch " + w.Outside + "/made"}
}

func TestARequestIsPutToTheUserByElicitation(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	s := session{client.Start(t, w.Command("mcp"))}
	s.Call("initialize", obj{"protocolVersion": "2025-06-18", "capabilities": obj{"elicitation": obj{}}, "clientInfo": obj{"name": "test", "version": "1"}})
	s.Send(obj{"method": "notifications/initialized"})
	answer := func(result string) client.Message {
		call := s.ask("Bash", asking(w))
		id := s.Await("method", "elicitation/create").Want(t, "params.message", "~write in "+w.Outside).Get("id")
		s.Line(`{"jsonrpc":"2.0","id":` + id + `,"result":` + result + `}`)
		return s.Answer(call)
	}
	answer(`{"action":"decline"}`).Want(t, "result.isError", "true", said, "~the user denied")
	answer(`{"action":"accept","content":{"answer":"once"}}`).Want(t, "result.isError", "", "result.content.1.text", "~has allowed")
	if !w.Exists(w.Outside, "made") {
		t.Error("the command did not go on")
	}

	s.ask("Bash", obj{"command": "usher allow-host a.invalid --wait 1s"})
	s.Await("method", "elicitation/create")
	s.CloseInput()
	if status := s.Wait(); status != 0 {
		t.Errorf("with a question open, the end of input gave status %d", status)
	}
}

func TestTheNewestProtocolAnswersByCallingAgain(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	var question string
	c := sdk.NewClient(&sdk.Implementation{Name: "test"}, &sdk.ClientOptions{
		ElicitationHandler: func(_ context.Context, r *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			question = r.Params.Message
			return &sdk.ElicitResult{Action: "accept", Content: obj{"answer": "always"}}, nil
		},
	})
	s, err := c.Connect(t.Context(), &sdk.CommandTransport{Command: w.Command("mcp")}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	result, err := s.CallTool(t.Context(), &sdk.CallToolParams{Name: "Bash", Arguments: asking(w)})
	if err != nil || result.IsError || !w.Exists(w.Outside, "made") || !strings.Contains(question, w.Outside) || s.InitializeResult().ProtocolVersion < "2026" {
		t.Fatalf("got %+v, %v after the question %q", result, err, question)
	}
	if saved := w.Must("explain", "--no-import"); !strings.Contains(saved, w.Outside) {
		t.Errorf("it was not saved:\n%s", saved)
	}
}
