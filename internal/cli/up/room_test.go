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
	b.do(chromedp.Navigate(up.Await(linkPattern)))
	owner := savedLogin(t, w)
	pod := owner.Do("GET /api/pods", "").Get("0._id")
	const box = "document.querySelector('[name=content]').value"

	b.fill("[name=content]", "a draft")
	b.follow(`a[href$="/settings"]`)
	b.look("settings")
	b.follow(`#sidebar .pods a`)
	if got := b.eval(box); got != "a draft" {
		t.Errorf("after a visit to the settings, the box holds %q", got)
	}

	// The message arrives, and a proxy then answers with an empty 502.
	b.eval(`void (window.fetch = ((own) => async (url, o) => { const r = await own(url, o); return o.method ? new Response("", {status: 502}) : r })(window.fetch))`)
	b.do(chromedp.Click(chromedp.CSS("[aria-label=Send]")))
	b.see(".outbox .bad", "status 502")
	b.look("unsent")
	b.follow(`#sidebar .pods a`)
	b.see(".outbox .bad", "a draft")
	b.do(chromedp.Click(chromedp.CSS(".outbox [data-retry]")))
	kit.Eventually(t, "an empty outbox", func() bool { return b.eval("document.querySelector('.outbox').children.length") == "0" })
	if n := strings.Count(owner.Do("GET /api/messages/"+pod, "").Body, `"content":"a draft"`); n != 1 {
		t.Errorf("the message was posted %d times", n)
	}

	large := w.Write(w.Outside+"/large.bin", "")
	must(t, os.Truncate(large, 26<<20))
	b.do(chromedp.SetUploadFiles(chromedp.CSS("#file"), []string{large}))
	b.see("[data-error]", "limit of 25 MiB")

	for i := range 130 {
		owner.Say(pod, fmt.Sprint("line ", i))
	}
	b.follow(`#sidebar .pods a`)
	b.do(chromedp.Click(chromedp.CSS("[data-gap] a")))
	b.see(".message", "a draft")
	const place = "[...document.querySelectorAll('.message')].find((e) => e.innerText.endsWith('line 30')).getBoundingClientRect().top"
	at := b.eval(place)
	owner.Say(pod, "one more\n\nof several\n\nparagraphs")
	b.see(".message", "one more")
	if now, n := b.eval(place), b.eval("document.querySelectorAll('.message').length"); n != "133" || b.eval("Math.abs(%s - %s) < 2", now, at) != "true" {
		t.Errorf("the reader's line moved from %s to %s, among %s messages", at, now, n)
	}

	other := owner.Pod("Elsewhere")
	owner.Agent(other, "alpha").Do("POST /api/agents/runtime/pods/"+other+"/messages", `{"content": "@owner the line is ready"}`)
	b.see("#sidebar .badge", "@1")
	b.follow(`#sidebar a[href="/search"]`)
	b.fill("[name=q]", "LINE")
	b.follow("form.search button")
	b.see(".result", "Elsewhere")
	b.look("search")
}
