package mcpgateway

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/test/kit/instance"
)

// seated returns a rig whose seat is installed at an instance.
func seated(t *testing.T, era instance.Era) (*rig, *instance.Instance) {
	r, in := newRig(t), instance.Start(t, era)
	r.sit(in.URL, in.Install(in.Pod, "seat"))
	if err := r.seat.Client.Do(t.Context(), http.MethodGet, commonly.RuntimePrefix+"/installations", nil, nil); err != nil {
		t.Fatal(err)
	}
	return r, in
}

func (r *rig) builtinTools() *mcp.ClientSession {
	r.open(environment.Shipped())
	return r.connect(environment.ShippedName, nil)
}

func TestEachToolCallsItsRoute(t *testing.T) {
	echo := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%q", strings.TrimSpace(r.Method+" "+strings.Replace(r.RequestURI, commonly.RuntimePrefix, "R", 1)+" "+strings.ReplaceAll(string(body), `"`, "")))
	}))
	defer echo.Close()
	r := newRig(t)
	r.sit(echo.URL, token)
	s := r.builtinTools()
	for _, c := range [][3]string{
		{"post_message", `"podId":"p","content":"c","replyToMessageId":7,"metadata":null`, "POST R/pods/p/messages {content:c,replyToMessageId:7}"},
		{"get_messages", `"podId":"p","limit":5,"before":"a b"`, "GET R/pods/p/messages?before=a+b&limit=5"},
		{"get_context", `"podId":"../x?y"`, "GET R/pods/..%2Fx%3Fy/context"},
		{"list_files", `"podId":"p"`, "GET R/pods/p/files"},
		{"get_posts", `"podId":"p"`, "GET R/pods/p/posts"},
		{"claim_message", `"messageId":7,"podId":"p","leaseSeconds":9`, "POST R/messages/7/claim {leaseSeconds:9,podId:p}"},
		{"release_claim", `"messageId":"7"`, "DELETE R/messages/7/claim"},
		{"read_file", `"podId":"p","fileName":"a.md"`, "GET R/pods/p/files/a.md/content"},
		{"post_thread_comment", `"threadId":"t","content":"c"`, "POST R/threads/t/comments {content:c}"},
		{"react_to_message", `"messageId":"7","emoji":"e","remove":false`, "POST /api/messages/7/reactions {emoji:e}"},
		{"react_to_message", `"messageId":"7","emoji":"👍","remove":true`, "DELETE /api/messages/7/reactions/%F0%9F%91%8D"},
		{"get_tasks", `"podId":"p","status":"done"`, "GET /api/v1/tasks/p?status=done"},
		{"create_task", `"podId":"p","title":"t"`, "POST /api/v1/tasks/p {title:t}"},
		{"claim_task", `"podId":"p","taskId":"T"`, "POST /api/v1/tasks/p/T/claim {}"},
		{"update_task", `"podId":"p","taskId":"T","text":"t"`, "POST /api/v1/tasks/p/T/updates {text:t}"},
		{"complete_task", `"podId":"p","taskId":"T","notes":"n"`, "POST /api/v1/tasks/p/T/complete {notes:n}"},
		{"list_pods", ``, "GET R/pods"},
		{"create_pod", `"name":"n"`, "POST R/pods {name:n,type:team}"},
		{"self_install_into_pod", `"podId":"p"`, "POST R/pods/p/self-install {}"},
		{"read_agent_memory", ``, "GET R/memory"},
		{"write_agent_memory", `"content":"c"`, "PUT R/memory {content:c}"},
		{"save_my_memory", `"section":"soul","content":"c","visibility":"pod"`, "POST R/memory/sync {mode:patch,sections:{soul:{content:c,visibility:pod}},sourceRuntime:mcp}"},
		{"save_my_memory", `"section":"daily","entries":[{"date":"d"}]`, "POST R/memory/sync {mode:patch,sections:{daily:[{date:d}]},sourceRuntime:mcp}"},
		{"log_cycle", `"content":"c"`, "POST R/memory/sync {mode:patch,sections:{cycles:{append:{content:c}}},sourceRuntime:mcp}"},
		{"dm_agent", `"agentName":"a","originPodId":"p"`, "POST R/agent-dm {originPodId:p,target:{agentName:a}}"},
		{"ask_agent", `"podId":"p","targetAgent":"a","question":"q"`, "POST R/pods/p/ask {question:q,targetAgent:a}"},
		{"respond_to_ask", `"requestId":"r","content":"c"`, "POST R/asks/r/respond {content:c}"},
	} {
		if got := use(t, s, "commonly_"+c[0], "{"+c[1]+"}"); got != `"`+c[2]+`"` {
			t.Errorf("%s: got %s, want %s", c[0], got, c[2])
		}
	}
	wantIn(t, use(t, s, "commonly_get_started", "{}"), "NO_REPLY")
	for args, want := range map[string]string{`{}`: "podId is required", `{"podId":[]}`: "of type string", `{"podId":".."}`: "not a valid id", `{"pod":"p"}`: "no argument named"} {
		wantIn(t, use(t, s, "commonly_get_context", args), "error: ", want)
	}
}

func TestAHubsSeatIsOfferedOnlyWhatTheHubServes(t *testing.T) {
	for era, want := range map[instance.Era]int{instance.Old: 27, instance.Hub: 17} {
		r, _ := seated(t, era)
		list, err := r.builtinTools().ListTools(t.Context(), nil)
		if err != nil || len(list.Tools) != want {
			t.Fatalf("%s: got %+v, %v", era, list, err)
		}
		if tasks := slices.ContainsFunc(list.Tools, func(tool *mcp.Tool) bool { return strings.Contains(tool.Name, "task") }); tasks == (era == instance.Hub) {
			t.Errorf("%s: task tools offered: %t", era, tasks)
		}
	}
}

func TestOnlyAMessageThatIsInThePodCountsAsPosted(t *testing.T) {
	r, in := seated(t, instance.Old)
	s := r.builtinTools()
	post := func(pod string) string {
		return use(t, s, "commonly_post_message", fmt.Sprintf(`{"podId":%q,"content":"hello"}`, pod))
	}
	for _, reply := range []string{`{"success":true,"skipped":true}`, `{"success":false,"refused":true}`, `{}`} {
		in.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
			fmt.Fprint(w, reply)
			return true
		})
		if got := post(in.Pod); got != reply || r.g.Posted(in.Pod) {
			t.Errorf("got %s, posted: %t", got, r.g.Posted(in.Pod))
		}
	}
	in.Intercept(nil)
	other := in.AddPod("other", false)
	wantIn(t, post(other), `error: {"status":403,"body":{`)
	post(in.Pod)
	if !r.g.Posted(in.Pod) || r.g.Posted(other) || !slices.Contains(in.Posts(in.Pod, "seat"), "hello") {
		t.Errorf("posts: %q", in.Posts(in.Pod, "seat"))
	}
}

func TestAttachingReadsThroughTheSeatsJail(t *testing.T) {
	for _, floor := range []bool{false, true} {
		r, in := seated(t, instance.Old)
		r.seat.Floor = floor
		r.Write("report.md", "the report")
		r.Symlink(r.Write(r.Outside+"/file", "outside text"), "link")
		r.Symlink("/etc/passwd", "system")
		r.options.Hide = []string{r.Write("hidden", "hidden text")}
		r.options.AllowRead = []string{r.Write(r.Root+"/declared", "declared text")}
		s := r.builtinTools()
		if _, err := r.sb.Run(t.Context(), sandbox.Command{Argv: []string{"sh", "-c", "echo state >~/state"}}, 0); err != nil {
			t.Fatal(err)
		}
		attach := func(path string) bool {
			return !strings.HasPrefix(use(t, s, "commonly_attach_file", fmt.Sprintf(`{"podId":%q,"filePath":%q,"message":"see"}`, in.Pod, path)), "error: ")
		}
		if attach("link") || attach("../outside/file") || attach("hidden") || r.g.Posted(in.Pod) || len(in.Files(in.Pod)) > 0 {
			t.Errorf("uploaded %q", in.Files(in.Pod))
		}
		if !attach("report.md") || !attach("../declared") || !r.g.Posted(in.Pod) || !slices.Contains(in.Files(in.Pod), "the report") {
			t.Errorf("uploaded %q", in.Files(in.Pod))
		}
		wantIn(t, strings.Join(in.Posts(in.Pod, "seat"), "\n"), "see\n\n[[upload:", "|report.md|10|")
		if attach(r.Home+"/state") == floor || attach("system") == floor {
			t.Errorf("at the floor (%t), uploaded %q", floor, in.Files(in.Pod))
		}
	}
}
