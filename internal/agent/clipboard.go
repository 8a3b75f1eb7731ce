package agent

const pastedImage = "pasted.png"

// clipboardScript stands in for xclip and wl-paste. It has no way to the
// display: it hands over the image that the user's paste key left beside it, once.
const clipboardScript = `#!/bin/sh
image=${0%/*}/../` + pastedImage + `
[ -s "$image" ] && case " $* " in
*" TARGETS "* | *" -l "* | *" --list-types "*) echo image/png; exit ;;
*image/png*) cat "$image" && rm -f "$image"; exit ;;
esac
echo "usher: the clipboard is outside the sandbox; only the user's Ctrl-V lets an image in" >&2
exit 1
`

// OfferImage lets the agent paste a PNG image once. Nil takes the offer back.
// It is safe for concurrent use.
func (in *Instance) OfferImage(png []byte) error {
	if png == nil {
		return in.state.root.RemoveAll(pastedImage)
	}
	return in.state.write(pastedImage, png)
}
