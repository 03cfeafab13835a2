@for:chat @one-host
Feature: Realistic content
  Markdown, source code, special characters and long text pass through the plugin with nothing lost, garbled or added.

  Scenario: A reply in Markdown and several scripts arrives
    Given the agent will say something with Markdown, a table and mixed scripts
    When Ann sends a request
    Then Ann sees the whole reply, once

  Scenario: Special characters and links in a reply arrive
    Given the agent will say something with special characters and links
    When Ann sends a request
    Then Ann sees the whole reply, once

  Scenario: Slowly streamed source code arrives
    Given the agent will take 8 seconds to say something with source code
    When Ann sends a request
    Then Ann sees the whole reply, once

  Scenario: A code block longer than a message arrives
    Given the agent will say something with a long code block
    When Ann sends a request
    Then Ann sees the whole reply, once

  Scenario: Identical replies in successive turns both arrive
    Given the agent will say "Nothing has changed since the last run."
    And Ann sends a request
    And Ann sees the whole reply, once
    And the agent will say "Nothing has changed since the last run."
    When Ann sends a request
    Then Ann sees the reply to each request, once

  Scenario: A request with pasted code reaches the agent intact
    Given the agent will say something
    When Ann sends a request with pasted code
    Then Ann sees the whole reply, once
    And the agent has run 1 turn

  Scenario: A long question with markup in its options is shown and answered
    Given the agent will ask "The check `len(a) < 10 && b_c` fails for **List<String>** in `*_test.py`.\{n}\{n}R&D's notes give two causes, and the logs of the last three runs on the staging cluster support both of them.\{n}Which fix should I apply?" with the options "Rename old_name to new_name & rebuild", "把迁移脚本拆成三个步骤，先在预发布环境验证，再灰度发布到生产环境 (Recommended)" and "Keep a < b, and use `--dry_run`"
    And the agent will give the question the header "Fix <1/2>"
    And the agent will describe the option "Rename old_name to new_name & rebuild" as "Changes `__init__.py` and 12 callers, so the diff is > 400 lines, and every package that imports the module has to be rebuilt."
    And the agent will say something
    When Ann sends a request
    Then Ann sees the question with all its options
    And Ann does not see "undefined"
    When Ann chooses "把迁移脚本拆成三个步骤，先在预发布环境验证，再灰度发布到生产环境 (Recommended)"
    Then Ann's turn gets the answer "把迁移脚本拆成三个步骤，先在预发布环境验证，再灰度发布到生产环境 (Recommended)"
    And Ann sees the whole reply, once

  Scenario: Numeric and similar labels select their own option
    Given the agent will ask "How many workers?" with the options "1", "2", "4" and "8"
    And the agent will ask "Which language?" with the options "C++", "C#" and "C"
    And the agent will ask "Which branch?" with the options "main", "main-next", "release/1.10", "release/1.1", "release/1.11", "release/1.2", "release/2.0", "release/2.0-rc", "hotfix", "hotfix-2", "develop-ui" and "develop"
    When Ann sends a request
    Then Ann sees the question with all its options
    When Ann chooses "4"
    Then Ann sees "Which language?"
    And Ann sees the question with all its options
    When Ann chooses "C"
    Then Ann sees "Which branch?"
    And Ann sees the question with all its options
    When Ann chooses "develop"
    Then Ann's turn has got the answers "4", "C" and "develop", in that order

  @one-channel
  Scenario: A free answer of several lines reaches the agent intact
    Given the agent will ask "What does the log say?"
    When Ann sends a request
    Then Ann sees the question with all its options
    When Ann says "1, 2 & 3 are missing:\{n}  at <anonymous> (C:\app\my_file.js:10)"
    Then Ann's turn gets the answer "1, 2 & 3 are missing:\{n}  at <anonymous> (C:\app\my_file.js:10)"

  Scenario: An approval shows a script up to its last line
    Given the agent will need approval to run a script of 400 characters
    When Ann sends a request
    Then Ann sees the approval with its command
    When Ann rejects
    Then Ann's command is rejected

  Scenario: A command longer than a message is not silently truncated
    Given the agent will need approval to run a script of 4200 characters
    When Ann sends a request
    Then Ann cannot allow a command that is truncated without notice
