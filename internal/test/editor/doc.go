// Package editor tests the VS Code extension, as built, in code-server and a browser.
package editor
