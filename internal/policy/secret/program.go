package secret

import "github.com/usher/usher/internal/sys/dirs"

// Program returns the path and the variables with which Run would start a
// program, for a caller that starts it itself.
func (r Runner) Program(name string) (path string, env dirs.Environ, err error) {
	env = r.environ()
	if path, err = r.find(name, env); err == nil {
		err = r.checkPaths(path, nil)
	}
	return path, env, err
}
