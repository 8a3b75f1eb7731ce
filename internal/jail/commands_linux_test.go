package jail_test

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

func TestAMissingInterpreterIsNamed(t *testing.T) {
	t.Parallel()
	w := kit.NewWorld(t, kit.Ordinary())
	program := func(at, content string) string {
		at = w.Write(at, content)
		if err := os.Chmod(at, 0o755); err != nil {
			t.Fatal(err)
		}
		return at
	}
	binary := []byte(w.Read("/bin/true"))
	parsed, err := elf.NewFile(bytes.NewReader(binary))
	if err != nil {
		t.Fatal(err)
	}
	loader, _ := io.ReadAll(parsed.Section(".interp").Open())
	unloadable := program("elf", string(bytes.Replace(binary, loader[:9], []byte("/no/load\x00"), 1)))
	outside, covered := program(w.Outside+"/sh", w.Read("/bin/sh")), program("covered", w.Read("/bin/sh"))
	script := program("script", "#! "+outside+" -e\n")
	w.Must("run", "--allow-read", outside, "--", script)
	for command, want := range map[string]string{
		"./script":                          outside + `" is hidden`,
		program("b", "#!"+covered):          covered + `" is hidden`,
		unloadable:                          `"/no/load" is hidden`,
		program("c", "#!"+unloadable+"\n"):  `"/no/load" is hidden`,
		program("windows", "#!/bin/sh\r\n"): "Unix line endings",
		"./absent":                          "command not found",
	} {
		if result := w.Run("run", "--hide", covered, "--", command); result.Code < 126 || !strings.Contains(result.Stderr, want) {
			t.Errorf("%s: want %s, got %+v", command, want, result)
		}
	}
}

func TestNoSignalFromInsideEndsTheSupervisor(t *testing.T) {
	onEachBackend(t, func(_ *testing.T, w *kit.World, backend string) {
		w.Must("run", backend, "--", "sh", "-c", "for n in $(seq 64); do kill -$n 1; /bin/true; done")
	})
}

func TestATreeIsEndedUnderALowLimitOnLocks(t *testing.T) {
	t.Parallel()
	w := kit.NewWorld(t, kit.Ordinary())
	// Four marks are enough for any number of commands. A killed exec's tree is ended as a timeout's is.
	script := fmt.Sprintf(`ulimit -x 4; %s
		await() { for _ in $(seq 3000); do eval "$1" && return; sleep 0.01; done; exit 1; }
		sleeps() { "$0" exec box -- sh -c 'cat /proc/[0-9]*/cmdline' 2>/dev/null | tr '\0' '\n' | grep -x '60[0-9]' | sort | xargs; }
		"$0" exec box -- sh -c 'setsid sleep 601 >/dev/null 2>&1 &'
		for _ in 1 2 3 4; do "$0" exec box -- true; done
		"$0" exec box -- sh -c '(setsid sleep 602 &); exec sleep 603' >/dev/null 2>&1 &
		await '[ "$(sleeps)" = "601 602 603" ]'
		kill -9 $!
		await '! sleeps | grep -q 603'
		sleeps`, withSandbox)
	if result := w.Finish(w.Program("bash", "-c", script, kit.Binary(t))); result.Stdout != "601\n" {
		t.Errorf("%+v", result)
	}
}
