//go:build linux

package agent_test

import (
	"testing"

	"github.com/usher/usher/internal/test/kit/model"
)

func TestTheStateBetweenTwoCommandsOfAnAgentComesBack(t *testing.T) {
	forEachAgent(t, func(t *testing.T, s *scene) {
		s.Write("notes", "start\n")
		s.turn(model.Shell("echo first > notes; touch made"), model.Shell("cat notes"), model.Shell("echo second > notes; rm made"))
		list := s.Must("checkpoints")
		s.want("the list", list, "start of "+s.agent, "\n2 ", "\n3 ")
		s.reject("the list", list, "\n4 ")
		s.Must("undo", "2", "--yes")
		if s.Read("notes") != "first\n" || !s.Exists("made") {
			t.Errorf("notes holds %q", s.Read("notes"))
		}
		s.play(append([]string{"run", "--no-checkpoint", "--"}, s.headless("go on")...), model.Shell("touch unrecorded"))
		s.reject("the list", s.Must("checkpoints"), "unrecorded")
	})
}
