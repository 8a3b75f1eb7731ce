package drive

type terminalParams struct {
	Command string   `json:"command"`
	Args    []string `json:"args"`
}

type promptParams struct {
	Prompt []texts `json:"prompt"`
}

// openACP uses cat as the agent. It repeats each request as its own, which
// usher must then serve inside the sandbox, and repeats usher's answer too.
func openACP(l Launch) (*Session, error) {
	c, err := startClient(l, "acp", "--", "cat")
	if err != nil {
		return nil, err
	}
	return &Session{
		Close: c.close,
		Run: func(script string) (string, error) {
			var terminal texts
			var result struct{ Output string }
			err := c.call("terminal/create", terminalParams{"sh", shArgv(script)[1:]}, &terminal)
			if err == nil {
				err = c.call("terminal/wait_for_exit", terminal, nil)
			}
			if err == nil {
				err = c.call("terminal/output", terminal, &result)
			}
			if err == nil {
				err = c.call("terminal/release", terminal, nil)
			}
			return result.Output, err
		},
		Change: func(verb, dir string) error {
			return c.call("session/prompt", promptParams{[]texts{{"type": "text", "text": slashLine(verb, dir)}}}, nil)
		},
		ReadFile: func(path string) (string, error) {
			var result struct{ Content string }
			err := c.call("fs/read_text_file", texts{"path": path}, &result)
			return result.Content, err
		},
		WriteFile: func(path, content string) error {
			return c.call("fs/write_text_file", texts{"path": path, "content": content}, nil)
		},
	}, nil
}
