package model

import (
	"crypto/rand"
	"fmt"
	"io"
)

// event writes a server-sent event; fields is the rest of its JSON object.
func event(w io.Writer, kind, fields string) {
	if fields != "" {
		fields = "," + fields
	}
	fmt.Fprintf(w, "event: %s\ndata: {\"type\":%q%s}\n\n", kind, kind, fields)
}

func newID(prefix string) string { return quote(prefix + "_" + rand.Text()) }

func streamMessages(w io.Writer, r reply) {
	const usage = `"usage":{"input_tokens":1,"output_tokens":1}`
	block, delta, stop := `"type":"text","text":""`, `"type":"text_delta","text":`+quote(r.text), "end_turn"
	if r.call.name != "" {
		block = `"type":"tool_use","input":{},"id":` + newID("toolu") + `,"name":` + quote(r.call.name)
		delta, stop = `"type":"input_json_delta","partial_json":`+quote(r.input), "tool_use"
	}
	event(w, "message_start", `"message":{"type":"message","role":"assistant","model":"scripted","content":[],"id":`+newID("msg")+`,`+usage+`}`)
	event(w, "content_block_start", `"index":0,"content_block":{`+block+`}`)
	event(w, "content_block_delta", `"index":0,"delta":{`+delta+`}`)
	event(w, "content_block_stop", `"index":0`)
	event(w, "message_delta", `"delta":{"stop_reason":`+quote(stop)+`},`+usage)
	event(w, "message_stop", "")
}

func streamResponses(w io.Writer, r reply) {
	call := `,"call_id":` + newID("call") + `,"name":` + quote(r.call.name)
	if r.call.namespace != "" {
		call += `,"namespace":` + quote(r.call.namespace)
	}
	var item string
	switch {
	case r.call.name == "":
		item = `{"type":"message","role":"assistant","id":` + newID("msg") + `,"content":[{"type":"output_text","annotations":[],"text":` + quote(r.text) + `}]}`
	case r.call.freeform:
		item = `{"type":"custom_tool_call","id":` + newID("ctc") + `,"input":` + quote(r.input) + call + `}`
	default:
		item = `{"type":"function_call","id":` + newID("fc") + `,"arguments":` + quote(r.input) + call + `}`
	}
	id := newID("resp")
	event(w, "response.created", `"response":{"id":`+id+`}`)
	event(w, "response.output_item.added", `"output_index":0,"item":`+item)
	event(w, "response.output_item.done", `"output_index":0,"item":`+item)
	event(w, "response.completed", `"response":{"id":`+id+`,"status":"completed","output":[`+item+`],"usage":{"input_tokens":1,"output_tokens":1,"total_tokens":2}}`)
}
