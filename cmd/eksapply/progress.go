package main

import (
	"cmp"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/eksapply/eksapply/internal/words"
	"github.com/eksapply/eksapply/pkg/object"
)

// progress keeps one live line on a terminal. Elsewhere it prints, now and
// then, what the work is waiting for.
type progress struct {
	total   int
	stopped chan struct{}
	drawer  sync.WaitGroup

	mutex    sync.Mutex
	finished int
	activity string
	isWait   bool
}

func startProgress(total int) *progress {
	p := &progress{total: total, stopped: make(chan struct{})}
	if styleFor(os.Stderr) {
		p.drawer.Go(p.animate)
	} else {
		p.drawer.Go(p.log)
	}
	return p
}

func (p *progress) done(entry object.Entry) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if entry.File != "" {
		p.finished++
	}
	p.activity, p.isWait = string(entry.Outcome)+" "+entry.String(), false
}

func (p *progress) waiting(what string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.activity, p.isWait = "waiting for "+what, true
}

const clearLine = "\r\x1b[K"

// pause clears the live line, and draws nothing until resume is called.
func (p *progress) pause() (resume func()) {
	if p == nil { // no work is under way
		return func() {}
	}
	p.mutex.Lock()
	if styleFor(os.Stderr) {
		fmt.Fprint(os.Stderr, clearLine)
	}
	return p.mutex.Unlock
}

// note says something without tearing the live line.
func (p *progress) note(text string) {
	defer p.pause()()
	printNote(text)
}

func (p *progress) stop() {
	close(p.stopped)
	p.drawer.Wait()
}

// every calls draw at an interval until the work stops.
func (p *progress) every(interval time.Duration, draw func(activity string)) {
	for {
		select {
		case <-p.stopped:
			return
		case <-time.After(interval):
			p.mutex.Lock()
			draw(words.OneLine(words.Printable(p.activity)))
			p.mutex.Unlock()
		}
	}
}

func (p *progress) animate() {
	frames, start := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"), time.Now()
	p.every(100*time.Millisecond, func(activity string) {
		elapsed := time.Since(start)
		line := fmt.Sprintf("%c %s", frames[int(elapsed/(100*time.Millisecond))%len(frames)], elapsed.Truncate(time.Second))
		if p.total > 0 {
			line += fmt.Sprintf("  %d/%d", p.finished, p.total)
		}
		// A line that wrapped could not be cleared.
		width, _, _ := term.GetSize(int(os.Stderr.Fd()))
		fmt.Fprintf(os.Stderr, "%s%.*s", clearLine, cmp.Or(width, 80)-1, line+"  "+cmp.Or(activity, "reading the cluster"))
	})
	fmt.Fprint(os.Stderr, clearLine)
}

func (p *progress) log() {
	var last string
	p.every(2*time.Second, func(activity string) {
		if p.isWait && activity != last {
			last = activity
			fmt.Fprintln(os.Stderr, activity)
		}
	})
}
