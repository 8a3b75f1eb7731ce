package filetool

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"
)

func FuzzEditAndGrep(f *testing.F) {
	f.Add(`{"old_string":"a\n","new_string":"","replace_all":true,"-C":9223372036854775807}`, []byte("a\r\na\r\n"))
	f.Add(`{"pattern":null,"glob":"!{","type":"[","-B":-1,"-n":null}`, []byte("\xff"))
	f.Fuzz(func(t *testing.T, arguments string, content []byte) {
		var args struct {
			EditArgs
			GrepArgs
		}
		_ = json.Unmarshal([]byte(arguments), &args)
		if _, count, err := args.apply(content); err == nil && (count < 1 || count > 1 && !args.ReplaceAll) {
			t.Errorf("replaced %d", count)
		}
		if s, err := args.compile(); err == nil && len(content) > 0 {
			s.wants(string(content))
			lines := slices.Collect(bytes.Lines(content))
			s.show("file", lines, []int{len(lines) - 1})
			if s.out.Len() == 0 {
				t.Error("the match is not shown")
			}
		}
	})
}
