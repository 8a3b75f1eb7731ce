package conversation

import "encoding/json"

// A block is a part of a message, in the spelling of any of the agents.
type block struct {
	Type string `json:"type"`
	Text string `json:"text,omitempty"`

	// Of a call of a tool.
	ID        string          `json:"id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Input     json.RawMessage `json:"input,omitempty"`
	Arguments json.RawMessage `json:"arguments,omitempty"`

	// Of its result.
	CallID  string   `json:"tool_use_id,omitempty"`
	Content *content `json:"content,omitempty"`
	Failed  bool     `json:"is_error,omitempty"`
}

// content is a message's text, or its list of blocks.
type content []block

func (c *content) UnmarshalJSON(raw []byte) error {
	var text string
	if json.Unmarshal(raw, &text) == nil {
		*c = content{{Type: "text", Text: text}}
		return nil
	}
	return json.Unmarshal(raw, (*[]block)(c))
}

// keep returns the blocks that can be shown as text, each with no more than is
// shown of it. Images and a model's sealed reasoning are left out.
func (c *Copy) keep(role string, blocks content) content {
	kept := content{}
	for _, b := range blocks {
		switch b.Type {
		case "text", "input_text", "output_text":
			if b.Text != "" {
				kept = append(kept, block{Type: b.Type, Text: b.Text})
				c.show(role, b.Text)
			}
		case "tool_use", "toolCall":
			kept = append(kept, block{Type: b.Type, ID: word(b.ID), Name: word(b.Name), Input: b.Input, Arguments: b.Arguments})
			c.show("call", word(b.Name)+" "+string(b.Input)+string(b.Arguments))
		case "tool_result":
			result := content{}
			if b.Content != nil {
				result = c.keep("result", *b.Content)
			}
			kept = append(kept, block{Type: b.Type, CallID: word(b.CallID), Content: &result, Failed: b.Failed})
		}
	}
	return kept
}
