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

	b.Do(chromedp.Navigate(up.Await(linkPattern)))
	for _, name := range agents.Names() {
		b.See(".chips", "@"+name)
	}

	b.Follow(`a[aria-label="Add a seat"]`)
	b.Fill("[name=agentName]", "not a name")
	b.Follow(".page button.primary")
	b.See("[role=alert]", "lower-case letters")
	b.Fill("[name=agentName]", "reviewer")
	b.Fill("[name=model]", "claude-sonnet-4-5")
	b.Do(chromedp.Click(chromedp.CSS("[name=adapter][value=claude]")))
	b.look("new-seat")
	b.Follow(".page button.primary")

	b.Do(chromedp.Click(chromedp.CSS(`[data-mention="@reviewer"]`)), chromedp.KeyEvent("does the retry loop in the client look right?"))
	b.Do(chromedp.Click(chromedp.CSS("[aria-label=Send]")))
	b.See(".activity", "@reviewer is working")
	b.look("working")
	close(thinking)
	b.See(".message", "The retry loop never backs off")
	b.See(".message pre", "pause = min(")
	if asked := m.Last(); asked.Model != "claude-sonnet-4-5" || asked.OffersShell() || !strings.Contains(strings.Join(asked.Prompts, ""), "look right?") {
		t.Errorf("the model was asked as %s, with the tools %v: %q", asked.Model, asked.Tools, asked.Prompts)
	}
	b.look("chat")

	b.Fill("[name=content]", "<img src=x onerror=alert(1)><b>bold</b>\r")
	b.See(".message", "<img src=x onerror=alert(1)><b>bold</b>")
	if n := b.Eval("document.querySelectorAll('.messages img, .messages b').length"); n != "0" {
		t.Errorf("a message made %s elements", n)
	}

	b.Follow(`#sidebar a[href="/seats"]`)
	b.See(`[data-seat=reviewer]`, "Ready")
	b.See(`[data-seat=reviewer] .met`, "no shell")
	b.Follow(`[data-seat=reviewer] h2 a`)
	b.Fill("#environment", "sandbox:\r  trust: internal\rmcps: []")
	b.Follow("#declaration button.primary")
	b.See("#problems", "Line 2")
	b.See("#problems", "mcps")
	b.See(".gutter .bad", "3")
	b.look("problems")

	const foreign = "/opt/tracker/server.js"
	b.Fill("#environment", "sandbox:\r  trust: public\r  network: {allow-hosts: [tracker.example.com]}\rmcp:\r  - name: tracker\r    command: [node, "+foreign+"]")
	b.Follow("#declaration button.primary")
	b.See(".seat .status", "Refused")
	b.See(".refusals", "usher daemon approve reviewer")
	b.See(".unmet", "tracker")
	b.look("refused")
	if record := w.Read(w.Home, state, "tokens/reviewer.json"); record == "" || strings.Contains(record, foreign) {
		t.Error("the refused command reached the seat")
	}

	b.Follow(`#sidebar a[href="/seats"]`)
	b.See(`[data-seat=reviewer] .refusals`, "usher daemon approve reviewer")
	b.look("seats")
	approve := strings.Fields(b.Eval("document.querySelector('.refusals .command code').innerText"))
	w.Must(append(approve[1:], "--yes")...)
	b.See(`[data-seat=reviewer] .met`, "tracker")

	b.Follow(`#sidebar .pods a`)
	m.Add(model.Status(401))
	b.Fill("[name=content]", "@pi is the key good?\r")
	b.See(".turn", "Its operator must correct the key")
	b.look("trouble")

	for _, page := range []string{"machines", "tools", "account"} {
		b.Follow(`#sidebar a[href="/` + page + `"]`)
		b.look(page)
	}
	b.Follow(`#sidebar .pods a`)
	b.Follow(`a[href$="/settings"]`)
	b.Follow(`form[action$="/invites"] button`)
	b.look("pod")
	invite := b.Eval("document.querySelector('.command code').innerText")
	b.Follow(`#sidebar a[href="/account"]`)
	b.Follow(`form[action="/logout"] button`)
	b.look("login")

	b.Do(chromedp.Navigate(invite))
	b.Fill("[name=username]", "member")
	b.Fill("[name=email]", "member@example.com")
	b.Fill("[name=password]", hubtest.Password)
	b.Follow("button.primary")
	b.See(".message", "The retry loop never backs off")
	b.Do(chromedp.EmulateViewport(390, 780), chromedp.Click(chromedp.CSS("button.menu")))
	b.See("#sidebar:popover-open", "member")
	if complaints := b.Console.String(); complaints != "" {
		t.Errorf("the browser complained:\n%s", complaints)
	}
}
