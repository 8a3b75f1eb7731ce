package up_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/usher/usher/internal/test/kit/browser"
)

// A page is the console in a browser.
type page struct {
	*browser.Tab
	t *testing.T
}

func newBrowser(t *testing.T) *page { return &page{browser.Open(t), t} }

// look checks that the page fits a phone. If testdata/screenshots
// exists, it also saves the page there: wide and narrow, light and dark.
func (b *page) look(name string) {
	b.t.Helper()
	b.Do(chromedp.EmulateViewport(390, 780, chromedp.EmulateScale(2)))
	const overflowing = "[...document.querySelectorAll('html, main, .page, .chat, .card, .bar')].filter((e) => e.scrollWidth > e.clientWidth).map((e) => e.tagName + '.' + e.className)"
	if wide := b.Eval(overflowing); wide != "" {
		b.t.Errorf("the %s page is too wide for a phone: %s", name, wide)
	}
	b.save(name + "-phone")
	b.Do(chromedp.EmulateViewport(1200, 760, chromedp.EmulateScale(1.5)))
	b.save(name)
}

func (b *page) save(name string) {
	const dir = "testdata/screenshots"
	if _, err := os.Stat(dir); err != nil {
		return
	}
	for _, scheme := range []string{"dark", "light"} {
		_, err := chromedp.Call(b.Ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
		must(b.t, err)
		png, err := chromedp.Run(b.Ctx, chromedp.CaptureScreenshot())
		must(b.t, err)
		must(b.t, os.WriteFile(filepath.Join(dir, name+"-"+scheme+".png"), png, 0o644))
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
