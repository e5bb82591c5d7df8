/* Users' text on a terminal. */
#pragma once

/* Turns control characters into blanks, so that the text is one line and steers nothing. Returns `text`. */
char *blank_controls(char *text);
