package up_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
	"github.com/usher/usher/internal/test/kit/hubtest"
)

func TestNothingTypedIsLostAndNothingMovesUnderTheReader(t *testing.T) {
	if !agents.Isolate(t) {
		return
	}
	w := bareWorld(t, kit.Self())
	up := hubtest.Start(t, w.Command("up"))
	b := newBrowser(t)
	b.Do(chromedp.Navigate(up.Await(linkPattern)))
	owner := savedLogin(t, w)
	pod := owner.Do("GET /api/pods", "").Get("0._id")
	const box = "document.querySelector('[name=content]').value"

	b.Fill("[name=content]", "a draft")
	b.Follow(`a[href$="/settings"]`)
	b.look("settings")
	b.Follow(`#sidebar .pods a`)
	if got := b.Eval(box); got != "a draft" {
		t.Errorf("after a visit to the settings, the box holds %q", got)
	}

	// The message arrives, and a proxy then answers with an empty 502.
	b.Eval(`void (window.fetch = ((own) => async (url, o) => { const r = await own(url, o); return o.method ? new Response("", {status: 502}) : r })(window.fetch))`)
	b.Do(chromedp.Click(chromedp.CSS("[aria-label=Send]")))
	b.See(".outbox .bad", "status 502")
	b.look("unsent")
	b.Follow(`#sidebar .pods a`)
	b.See(".outbox .bad", "a draft")
	b.Do(chromedp.Click(chromedp.CSS(".outbox [data-retry]")))
	kit.Eventually(t, "an empty outbox", func() bool { return b.Eval("document.querySelector('.outbox').children.length") == "0" })
	if n := strings.Count(owner.Do("GET /api/messages/"+pod, "").Body, `"content":"a draft"`); n != 1 {
		t.Errorf("the message was posted %d times", n)
	}

	large := w.Write(w.Outside+"/large.bin", "")
	must(t, os.Truncate(large, 26<<20))
	b.Do(chromedp.SetUploadFiles(chromedp.CSS("#file"), []string{large}))
	b.See("[data-error]", "limit of 25 MiB")

	for i := range 130 {
		owner.Say(pod, fmt.Sprint("line ", i))
	}
	b.Follow(`#sidebar .pods a`)
	b.Do(chromedp.Click(chromedp.CSS("[data-gap] a")))
	b.See(".message", "a draft")
	const place = "[...document.querySelectorAll('.message')].find((e) => e.innerText.endsWith('line 30')).getBoundingClientRect().top"
	at := b.Eval(place)
	owner.Say(pod, "one more\n\nof several\n\nparagraphs")
	b.See(".message", "one more")
	if now, n := b.Eval(place), b.Eval("document.querySelectorAll('.message').length"); n != "133" || b.Eval("Math.abs(%s - %s) < 2", now, at) != "true" {
		t.Errorf("the reader's line moved from %s to %s, among %s messages", at, now, n)
	}

	other := owner.Pod("Elsewhere")
	owner.Agent(other, "alpha").Do("POST /api/agents/runtime/pods/"+other+"/messages", `{"content": "@owner the line is ready"}`)
	b.See("#sidebar .badge", "@1")
	b.Follow(`#sidebar a[href="/search"]`)
	b.Fill("[name=q]", "LINE")
	b.Follow("form.search button")
	b.See(".result", "Elsewhere")
	b.look("search")
}
