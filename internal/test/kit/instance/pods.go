package instance

import (
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

type pod struct {
	id, name string
	public   bool
	messages []Message
	files    []string
}

// A Message is one line of chat.
type Message struct {
	ID              int
	Author, Content string
	Bot             bool
}

// AddPod returns a new pod's id.
func (in *Instance) AddPod(name string, public bool) string {
	defer in.lock()()
	p := &pod{id: in.newID(), name: name, public: public}
	in.pods[p.id] = p
	return p.id
}

// SetPublic changes who can read a pod.
func (in *Instance) SetPublic(podID string, public bool) {
	defer in.lock()()
	in.pods[podID].public = public
}

// Say adds a message that wakes nobody, and returns its id.
func (in *Instance) Say(podID, author string, bot bool, content string) string {
	defer in.lock()()
	return strconv.Itoa(in.say(in.pods[podID], author, bot, content))
}

func (in *Instance) say(p *pod, author string, bot bool, content string) int {
	in.serial++
	p.messages = append(p.messages, Message{in.serial, author, content, bot})
	return in.serial
}

// Posts returns what an agent has said in a pod.
func (in *Instance) Posts(podID, name string) []string {
	defer in.lock()()
	var posts []string
	for _, m := range in.pods[podID].messages {
		if m.Author == name {
			posts = append(posts, m.Content)
		}
	}
	return posts
}

// Files returns the content of each file uploaded to a pod.
func (in *Instance) Files(podID string) []string {
	defer in.lock()()
	return slices.Clone(in.pods[podID].files)
}

func (p *pod) object() object {
	return object{"_id": p.id, "name": p.name, "type": "team", "joinPolicy": "open", "publicRead": p.public, "communityListed": p.public}
}

func (in *Instance) post(r *http.Request, a *agent, p *pod) (int, any) {
	content := strings.TrimSpace(body[struct{ Content string }](r).Content)
	const runCap = 3
	mine := func(m Message) bool { return m.Author == a.name }
	run := 0
	for run < len(p.messages) && mine(p.messages[len(p.messages)-1-run]) {
		run++
	}
	switch {
	case content == "" || content == "NO_REPLY":
		return http.StatusOK, object{"success": true, "skipped": true, "reason": "silent_or_empty"}
	case slices.ContainsFunc(p.messages, func(m Message) bool { return mine(m) && m.Content == content }):
		return http.StatusOK, object{"success": true, "skipped": true, "reason": "duplicate_recent"}
	case run >= runCap:
		return http.StatusOK, object{"success": false, "refused": true, "reason": "consecutive_run_cap", "consecutive": run}
	}
	id := in.say(p, a.name, true, content) // a number here, a string everywhere else
	return http.StatusOK, object{"success": true, "message": object{"_id": id, "id": id, "content": content, "username": a.name}}
}

func (in *Instance) messages(r *http.Request, a *agent, p *pod) (int, any) {
	for name := range r.URL.Query() {
		if name != "limit" && name != "before" {
			return http.StatusBadRequest, object{"code": "unsupported_query_parameters"}
		}
	}
	limit, err := strconv.Atoi(r.URL.Query().Get("limit"))
	if err != nil {
		limit = 20
	}
	list := []object{}
	for _, m := range p.messages[max(0, len(p.messages)-limit):] {
		id := strconv.Itoa(m.ID)
		list = append(list, object{"_id": id, "id": id, "content": m.Content, "username": m.Author, "isBot": m.Bot, "self": m.Author == a.name})
	}
	return http.StatusOK, object{"messages": list, "hasMore": len(list) < len(p.messages)}
}

func (in *Instance) upload(r *http.Request, _ *agent, p *pod) (int, any) {
	file, header, err := r.FormFile("file")
	if err != nil {
		return http.StatusBadRequest, object{"message": err.Error()}
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	if err != nil {
		return http.StatusBadRequest, object{"message": err.Error()}
	}
	p.files = append(p.files, string(content))
	name := strconv.Itoa(len(p.files)) + ".md"
	return http.StatusOK, object{"url": "/api/uploads/" + name, "fileName": name, "originalName": header.Filename, "size": len(content), "kind": "document", "podId": p.id}
}
