(* IEC 61131-3 structured text: evaluate one tuyere from its Modbus registers.

   Read Block with one request, at least once a second: 20 registers from
   1000 + 40 * the tuyere's slot. Call the function block on every scan,
   also while the read fails. A driver that has lost its connection keeps
   the last values, and only the heartbeat shows that they are stale. *)
FUNCTION_BLOCK SteelsightTuyere
VAR_INPUT
    Block : ARRAY[0..19] OF UINT;
END_VAR
VAR_OUTPUT
    Alive : BOOL;       (* Steelsight is processing, and the link is up. *)
    Flowing : BOOL;     (* Coal flow is detected. FALSE does not mean blocked. *)
    Blocked : BOOL;     (* The lance is blocked. *)
    RacewayDark : BOOL; (* Shut off the coal. *)
    Unmonitored : BOOL; (* The state is unknown: alert the operator. *)
END_VAR
VAR
    PreviousCount : UINT;
    CountChanged : BOOL;
    OffDelay : TOF;
END_VAR

(* The first value may be retained from before the PLC started, so require a change. *)
CountChanged := Block[1] <> PreviousCount AND Block[1] <> 0 AND PreviousCount <> 0;
PreviousCount := Block[1];
OffDelay(IN := CountChanged, PT := T#3S);
Alive := OffDelay.Q AND Block[1] <> 0;

(* Quality 1 is good, and state 1 is flowing. An alarm is 0 unknown, 2 active, or 3 hidden. *)
Flowing := Alive AND Block[0] = 1 AND Block[4] = 1;
Blocked := Alive AND Block[16] >= 2;
RacewayDark := Alive AND Block[18] >= 2;
Unmonitored := NOT Alive OR Block[4] = 0 OR Block[16] = 0 OR Block[18] = 0;
END_FUNCTION_BLOCK
