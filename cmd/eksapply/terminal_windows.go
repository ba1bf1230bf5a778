package main

import (
	"os"

	"golang.org/x/sys/windows"
)

const keyboardDevice = "CONIN$"

// takesEscapes asks the console to obey colours and the clearing of a line, which it would otherwise print.
func takesEscapes(stream *os.File) bool {
	console := windows.Handle(stream.Fd())
	var mode uint32
	return windows.GetConsoleMode(console, &mode) == nil && windows.SetConsoleMode(console, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}
