package main

import (
	"fmt"
	"slices"
)

// onLandlock repeats the launch, the build and the download on that backend.
func onLandlock(w *world, size int) ([]row, error) {
	native := w.usherRun("--backend", "native")
	w.flags = []string{"--backend", "landlock"}
	launch, err := w.compareLaunch("Launch", nil, "the native backend", native, 200, 1)
	if err != nil {
		return nil, err
	}
	build, err := w.compareBuilds(max(1, size/10), 1.25)
	if err != nil {
		return nil, err
	}
	download, err := w.download(fmt.Sprintf("%d MB through the proxy", size), 1, size*megabyte, w.rounds(9), 1.3)
	rows := slices.Concat(launch, build, download)
	for i := range rows {
		rows[i].work, rows[i].cost = "On `landlock`: "+rows[i].work, cost{}
	}
	return rows, err
}
