// Command large loads the image whose start the benchmark times.
package main

import (
	"fmt"
	"log"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/commandrun/commandrun/test/images"
	"github.com/commandrun/commandrun/test/kit"
)

func main() {
	const perDirectory = 50
	content := strings.Repeat("123456789\n", 50_000_000/images.LargeFiles)
	entries := []images.Entry{{Path: "/workspace/", Mode: 0o755}}
	for number := range images.LargeFiles {
		directory := fmt.Sprintf("/workspace/%d/", number/perDirectory)
		if number%perDirectory == 0 {
			entries = append(entries, images.Entry{Path: directory, Mode: 0o755})
		}
		entries = append(entries, images.Entry{Path: fmt.Sprint(directory, number), Content: content, Mode: 0o644})
	}
	if err := images.Derive(images.Large, kit.Busybox, v1.Config{Env: []string{"PATH=/bin"}}, entries...); err != nil {
		log.Fatal(err)
	}
}
