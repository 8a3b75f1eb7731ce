package up_test

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
	"github.com/usher/usher/internal/test/kit/hubtest"
	"github.com/usher/usher/internal/test/kit/model"
)

const linkPattern = `http://127\.0\.0\.1:\d+/link/[0-9a-f]{32}`

const reply = "The retry loop never backs off, so a failing server gets a request every few milliseconds. Double `pause` on each failure:\n" +
	"```go\npause = min(2*pause, time.Minute)\n```\nThe rest of the change reads well."

func TestANewUserAddsASeatTalksToItAndSeesAForeignCommandRefused(t *testing.T) {
	if !agents.Isolate(t) {
		return
	}
	thinking := make(chan struct{})
	m := model.Start(t, model.Text(reply).After(func() {
		select {
		case <-thinking:
		case <-t.Context().Done():
		}
	}))
	w := kit.NewWorld(t, kit.Self())
	w.Vars = append(m.Env("made-up-key"), agents.Path(), "USER=owner")
	up := hubtest.Start(t, w.Command("up"))
	b := newBrowser(t)

	b.do(chromedp.Navigate(up.Await(linkPattern)))
	for _, name := range agents.Names() {
		b.see(".chips", "@"+name)
	}

	b.follow(`a[aria-label="Add a seat"]`)
	b.fill("[name=agentName]", "not a name")
	b.follow(".page button.primary")
	b.see("[role=alert]", "lower-case letters")
	b.fill("[name=agentName]", "reviewer")
	b.fill("[name=model]", "claude-sonnet-4-5")
	b.do(chromedp.Click(chromedp.CSS("[name=adapter][value=claude]")))
	b.look("new-seat")
	b.follow(".page button.primary")

	b.do(chromedp.Click(chromedp.CSS(`[data-mention="@reviewer"]`)), chromedp.KeyEvent("does the retry loop in the client look right?"))
	b.do(chromedp.Click(chromedp.CSS("[aria-label=Send]")))
	b.see(".activity", "@reviewer is working")
	b.look("working")
	close(thinking)
	b.see(".message", "The retry loop never backs off")
	b.see(".message pre", "pause = min(")
	if asked := m.Last(); asked.Model != "claude-sonnet-4-5" || asked.OffersShell() || !strings.Contains(strings.Join(asked.Prompts, ""), "look right?") {
		t.Errorf("the model was asked as %s, with the tools %v: %q", asked.Model, asked.Tools, asked.Prompts)
	}
	b.look("chat")

	b.fill("[name=content]", "<img src=x onerror=alert(1)><b>bold</b>\r")
	b.see(".message", "<img src=x onerror=alert(1)><b>bold</b>")
	if n := b.eval("document.querySelectorAll('.messages img, .messages b').length"); n != "0" {
		t.Errorf("a message made %s elements", n)
	}

	b.follow(`#sidebar a[href="/seats"]`)
	b.see(`[data-seat=reviewer]`, "Ready")
	b.see(`[data-seat=reviewer] .met`, "no shell")
	b.follow(`[data-seat=reviewer] h2 a`)
	b.fill("#environment", "sandbox:\r  trust: internal\rmcps: []")
	b.follow("#declaration button.primary")
	b.see("#problems", "Line 2")
	b.see("#problems", "mcps")
	b.see(".gutter .bad", "3")
	b.look("problems")

	const foreign = "/opt/tracker/server.js"
	b.fill("#environment", "sandbox:\r  trust: public\r  network: {allow-hosts: [tracker.example.com]}\rmcp:\r  - name: tracker\r    command: [node, "+foreign+"]")
	b.follow("#declaration button.primary")
	b.see(".seat .status", "Refused")
	b.see(".refusals", "usher daemon approve reviewer")
	b.see(".unmet", "tracker")
	b.look("refused")
	if record := w.Read(w.Home, state, "tokens/reviewer.json"); record == "" || strings.Contains(record, foreign) {
		t.Error("the refused command reached the seat")
	}

	b.follow(`#sidebar a[href="/seats"]`)
	b.see(`[data-seat=reviewer] .refusals`, "usher daemon approve reviewer")
	b.look("seats")
	approve := strings.Fields(b.eval("document.querySelector('.refusals .command code').innerText"))
	w.Must(append(approve[1:], "--yes")...)
	b.see(`[data-seat=reviewer] .met`, "tracker")

	b.follow(`#sidebar .pods a`)
	m.Add(model.Status(401))
	b.fill("[name=content]", "@pi is the key good?\r")
	b.see(".turn", "Its operator must correct the key")
	b.look("trouble")

	for _, page := range []string{"machines", "tools", "account"} {
		b.follow(`#sidebar a[href="/` + page + `"]`)
		b.look(page)
	}
	b.follow(`#sidebar .pods a`)
	b.follow(`a[href$="/settings"]`)
	b.follow(`form[action$="/invites"] button`)
	b.look("pod")
	invite := b.eval("document.querySelector('.command code').innerText")
	b.follow(`#sidebar a[href="/account"]`)
	b.follow(`form[action="/logout"] button`)
	b.look("login")

	b.do(chromedp.Navigate(invite))
	b.fill("[name=username]", "member")
	b.fill("[name=email]", "member@example.com")
	b.fill("[name=password]", hubtest.Password)
	b.follow("button.primary")
	b.see(".message", "The retry loop never backs off")
	b.do(chromedp.EmulateViewport(390, 780), chromedp.Click(chromedp.CSS("button.menu")))
	b.see("#sidebar:popover-open", "member")
	if complaints := b.console.String(); complaints != "" {
		t.Errorf("the browser complained:\n%s", complaints)
	}
}
