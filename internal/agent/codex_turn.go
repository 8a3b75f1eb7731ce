package agent

import (
	"cmp"
	"fmt"
	"path/filepath"
)

type codexEvent struct {
	Type     string `json:"type"`
	ThreadID string `json:"thread_id"`
	Item     struct{ Type, Text string }
	Error    struct{ Message string }
}

// readCodex passes over "error" events, which also report retries and warnings.
func readCodex(o *outcome, e codexEvent) {
	switch {
	case e.Type == "thread.started":
		o.Session = e.ThreadID
	case e.Type == "item.completed" && e.Item.Type == "agent_message":
		o.Text = e.Item.Text
	case e.Type == "turn.completed":
		o.done = true
	case e.Type == "turn.failed":
		o.failure = cmp.Or(e.Error.Message, "the turn failed")
	}
}

func (c *codex) headless(in *Instance, t Turn, _ []string) (*Launch, error) {
	config := c.config(in, t.Servers)
	config.Model, config.Effort, config.Approval = cmp.Or(t.Model, config.Model), cmp.Or(t.Effort, config.Effort), "never"
	config.turnOff("unbounded_connection_retries")
	argv, prompt := []string{"codex", "exec", "--json", "--skip-git-repo-check"}, preamble
	if t.Public {
		config.holdToFloor(in.request.Workspace)
		// A version that does not know one of the switches must refuse to run.
		argv = append(argv, "--strict-config", "--ignore-rules")
		// It has no tool left that reads a file, but loads a skill that is mentioned.
		for _, dir := range t.Skills {
			prompt += fmt.Sprintf("Use this skill where it fits: [$%s](%s)\n\n", filepath.Base(dir), filepath.Join(dir, "SKILL.md"))
		}
	} else {
		argv = append(argv, "--dangerously-bypass-approvals-and-sandbox")
	}
	argv = append(append(argv, option("resume", t.Session)...), "-")
	return newLaunch(argv, prompt+t.Prompt, readCodex), config.write(in.state, codexConfigFile)
}

// holdToFloor takes away every tool that acts. Codex has no list of tools to
// allow, and always offers apply_patch. The permission profile refuses each
// patch, and also the check against a file that would tell what is in it.
func (c *codexConfig) holdToFloor(workspace string) {
	c.Permission, c.Permissions = "floor", map[string]codexPermissions{"floor": {map[string]string{workspace: "read"}}}
	c.Sandbox, c.WebSearch, c.Agents = "", "disabled", codexSwitch{}
	c.Skills = map[string]codexSwitch{"bundled": {}}
	c.Projects = map[string]codexProject{workspace: {"untrusted"}}
	c.turnOff("shell_tool", "shell_snapshot", "view_image", "hooks", "goals", "image_generation", "multi_agent",
		"browser_use", "computer_use", "tool_suggest", "skill_mcp_dependency_install")
}
